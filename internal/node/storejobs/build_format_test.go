package storejobs

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/state"
	"torpor/internal/network/codec"
	"torpor/internal/storage/catalog"
)

func TestBuildsAreEncryptedOnceNoMemberRunsTheFirstRelease(t *testing.T) {
	current := state.Node{Profile: state.Profile{Understands: codec.Capabilities()}}
	released := state.Node{Profile: state.Profile{Understands: []uint32{codec.KindOf(state.AddAccount{})}}}
	mixed, upgraded := buildFormat(slices.Values([]state.Node{current, released})), buildFormat(slices.Values([]state.Node{current, current}))
	if mixed != catalog.PlainFormat || upgraded != catalog.EncryptedFormat {
		t.Errorf("format %d in a mixed cluster, and %d in an upgraded one", mixed, upgraded)
	}
}

func TestAnArchiveIsStoredUnzippedOrNotAtAll(t *testing.T) {
	plain := strings.Repeat("tar", 100_000)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := io.WriteString(w, plain)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	writing := func(archive string) func(io.Writer) error {
		return func(w io.Writer) error {
			_, err := io.WriteString(w, archive)
			return err
		}
	}
	for archive, whole := range map[string]bool{plain: true, zipped.String(): true, zipped.String()[:zipped.Len()-4]: false} {
		var got strings.Builder
		err := fillUnzipped(&got, writing(archive))
		if (err == nil) != whole || whole && got.String() != plain {
			t.Errorf("an archive of %d bytes gave %d, %v", len(archive), got.Len(), err)
		}
	}
	down := errors.New("the store is down")
	reader, failing := io.Pipe()
	_ = reader.CloseWithError(down)
	if err := fillUnzipped(failing, writing(plain)); !errors.Is(err, down) {
		t.Errorf("got %v, want %v", err, down)
	}
}
