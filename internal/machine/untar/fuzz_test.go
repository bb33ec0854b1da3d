package untar

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

var small = Rules{
	Code: fault.Invalid, MaxPath: 400, MaxFiles: 20, MaxBytes: 1 << 16,
	TooMany: fault.New(fault.TooLarge, "too many"), TooBig: fault.New(fault.TooLarge, "too big"),
}

// entries returns the blocks of empty entries, without an end marker.
func entries(t testing.TB, headers ...tar.Header) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range headers {
		if err := errors.Join(w.WriteHeader(&header), w.Flush()); err != nil {
			t.Fatal(err)
		}
	}
	return archive.Bytes()
}

func zipped(plain []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(plain) // a buffer takes everything
	_ = w.Close()
	return out.Bytes()
}

var endMarker = make([]byte, 1024)

// mended corrects the checksum of each header, which no fuzzer would guess.
func mended(archive []byte) []byte {
	archive = bytes.Clone(archive)
	for block := range slices.Chunk(archive, 512) {
		if len(block) == 512 && bytes.HasPrefix(block[magicAt:], []byte(magic)) {
			sum := 0
			copy(block[148:], "        ")
			for _, b := range block {
				sum += int(b)
			}
			copy(block[148:], fmt.Sprintf("%06o\x00", sum))
		}
	}
	return archive
}

func FuzzEveryEntryIsNewAndBelowAFolderOfTheArchive(f *testing.F) {
	for _, format := range []tar.Format{tar.FormatPAX, tar.FormatGNU} {
		long := "a/" + strings.Repeat("é", 70)
		plain := append(entries(f,
			tar.Header{Name: long, Format: format},
			tar.Header{Name: "./a/", Typeflag: tar.TypeDir, Format: format},
			tar.Header{Name: "s", Typeflag: tar.TypeSymlink, Linkname: "..", Format: format},
			tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: long, Format: format},
		), endMarker...)
		f.Add(plain)
		f.Add(zipped(plain))
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		seen, size := map[string]Kind{".": Folder}, int64(0)
		visit := func(e Entry) (err error) {
			earlier, known := seen[e.Name]
			switch {
			case !filepath.IsLocal(e.Name), e.Name != path.Clean(e.Name), len(e.Name) > small.MaxPath, strings.Contains(e.Name+e.Target, "\x00"):
				t.Fatalf("%q, %q is no name for a file in the folder", e.Name, e.Target)
			case seen[path.Dir(e.Name)] != Folder, known != (e.Kind == FolderAgain), known && earlier != Folder:
				t.Fatalf("%+v may not follow %v", e, seen)
			case e.Mode != e.Mode.Perm():
				t.Fatalf("%q has the mode %v", e.Name, e.Mode)
			case e.Kind == HardLink:
				if kind, known := seen[e.Target]; !known || kind != File && kind != HardLink {
					t.Fatalf("%+v may not follow %v", e, seen)
				}
			case e.Kind == File:
				var n int64
				n, err = io.Copy(io.Discard, e.Content)
				size += n
			}
			if !known {
				seen[e.Name] = e.Kind
			}
			return err
		}
		var err error
		// A gzip stream grows by up to a thousand times.
		fuzzing.Allocates(t, 4*maxPadding+4000*len(archive), func() { err = Walk(bytes.NewReader(mended(archive)), small, visit) })
		if len(seen)-1 > small.MaxFiles || size > small.MaxBytes {
			t.Fatalf("%d entries of %d bytes were let through", len(seen)-1, size)
		}
		if err != nil {
			fuzzing.Refusal(t, err, fault.Invalid, fault.TooLarge)
		}
	})
}
