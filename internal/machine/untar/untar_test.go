package untar

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

// repeated gives its text again and again, far beyond any ration.
func repeated(text []byte) io.Reader {
	chunk := bytes.Repeat(text, 1<<20/len(text))
	readers := make([]io.Reader, 8*firstBudget/len(chunk))
	for i := range readers {
		readers[i] = bytes.NewReader(chunk)
	}
	return io.MultiReader(readers...)
}

func TestAnArchiveThatGoesOnWithoutMakingAnythingIsRefused(t *testing.T) {
	extended := entries(t, tar.Header{Name: "a", PAXRecords: map[string]string{"comment": "a"}})[:1024]
	for name, text := range map[string][]byte{
		"the top folder":   entries(t, tar.Header{Name: "./", Typeflag: tar.TypeDir}),
		"one folder":       entries(t, tar.Header{Name: "a", Typeflag: tar.TypeDir}),
		"global headers":   entries(t, tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "a"}}),
		"extended headers": extended,
		"zipped headers":   zipped(bytes.Repeat(extended, 1000)),
		"empty gzip files": zipped(nil),
	} {
		input := repeated(text)
		err := Walk(input, small, func(Entry) error { return nil })
		if fault.CodeOf(err) != fault.TooLarge || !strings.Contains(err.Error(), "headers") {
			t.Errorf("%s: %v", name, err)
		}
		if n, _ := input.Read(make([]byte, 1)); n == 0 {
			t.Errorf("%s: all of it was read", name)
		}
	}
}

func TestANameDoesNotKeepItsHeaderInMemory(t *testing.T) {
	const count, ballast = 200, 60 << 10
	var headers []tar.Header
	for i := range count {
		headers = append(headers, tar.Header{
			Typeflag: tar.TypeSymlink, Name: fmt.Sprint("é", i), Linkname: "é", PAXRecords: map[string]string{"comment": strings.Repeat("a", ballast)},
		})
	}
	archive, rules := append(entries(t, headers...), endMarker...), small
	rules.MaxFiles = count
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var kept []string
	before := live()
	err := Walk(bytes.NewReader(archive), rules, func(e Entry) error {
		kept = append(kept, e.Name, e.Target)
		return nil
	})
	if grown := live() - before; err != nil || grown > count*ballast/10 {
		t.Errorf("%d names keep %d bytes: %v", len(kept), grown, err)
	}
	runtime.KeepAlive(kept)
	runtime.KeepAlive(archive)
	runtime.KeepAlive(headers)
}
