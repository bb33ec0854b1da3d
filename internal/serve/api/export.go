package api

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// tailSize is a tar's end marker and one byte more, so that an export that
// fails late is cut inside its last entry.
const tailSize = 2*512 + 1

type exportInput struct {
	hostPath
	lifeQuery
	pointQuery
	PointID   http.Header `reply:"Torpor-Point" doc:"The id of the exported point"`
	PointTime http.Header `reply:"Torpor-Point-Time" doc:"The time of the exported point"`
	Bytes     http.Header `reply:"Torpor-Bytes" doc:"The size of the files; the tar is larger"`
}

func exportRoute(b Data) route {
	return newRoute("GET /v1/hosts/{name}/export", "exportHost", "Download a point of a host's data as a tar of plain files",
		func(ctx context.Context, in exportInput, x *exchange) error {
			choice, err := in.choice()
			if err != nil {
				return err
			}
			defer whenDone(ctx, x.stopWriting)()
			archive := &tailBuffer{w: x.w}
			err = b.Export(ctx, in.Name, in.Incarnation, choice, func(point wire.Point, bytes int64) io.Writer {
				in.PointID.Set(wire.HeaderPoint, point.ID)
				in.PointTime.Set(wire.HeaderPointTime, point.Time.UTC().Format(time.RFC3339Nano))
				in.Bytes.Set(wire.HeaderFilesBytes, strconv.FormatInt(bytes, 10))
				x.start()
				_ = x.flush() // if the caller has gone, the first write says so
				return archive
			})
			if err != nil {
				return err
			}
			if !x.started {
				return fault.New(fault.Internal, "the export of %s ended without an archive", in.Name)
			}
			_, err = x.w.Write(archive.tail)
			return err
		}).sends(mediaTar, nil).waits(untilDone)
}

// tailBuffer writes all but the last bytes, which wait for the export's success.
type tailBuffer struct {
	w    io.Writer
	tail []byte
}

func (b *tailBuffer) Write(p []byte) (int, error) {
	b.tail = append(b.tail, p...)
	if ready := len(b.tail) - tailSize; ready > 0 {
		if _, err := b.w.Write(b.tail[:ready]); err != nil {
			return 0, err
		}
		b.tail = append(b.tail[:0], b.tail[ready:]...)
	}
	return len(p), nil
}
