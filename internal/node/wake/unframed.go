package wake

import (
	"errors"
	"io"
	"net/http"
	"time"

	"torpor/internal/machine/process"
)

var errCrashed = errors.New("the app died while it sent a body that has no length")

// endsByClosing reports whether only the end of the connection marks the end of a response's body.
func endsByClosing(res *http.Response) bool {
	return res.ContentLength < 0 && len(res.TransferEncoding) == 0 && res.Body != http.NoBody && res.StatusCode != http.StatusSwitchingProtocols
}

// unframedBody is such a body. It fails if the connection ended because the app died.
type unframedBody struct {
	io.ReadCloser
	crashes *process.CrashWatch
	asked   time.Time
}

func (b unframedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) && b.crashes.CrashedSince(b.asked) {
		return n, errCrashed
	}
	return n, err
}
