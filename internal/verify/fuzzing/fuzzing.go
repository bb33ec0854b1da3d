// Package fuzzing has the properties that fuzz targets of several packages share.
package fuzzing

import (
	"runtime/metrics"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"torpor/internal/core/fault"
)

// maxMessage is a few lines of a terminal.
const maxMessage = 1500

// Refusal ends the test unless err has one of the codes, and reads as one short
// line whatever the input was.
func Refusal(t testing.TB, err error, codes ...fault.Code) {
	t.Helper()
	for _, code := range codes {
		if fault.CodeOf(err) == code {
			Readable(t, err)
			return
		}
	}
	t.Fatalf("the error has the code %q, not one of %q: %.500v", fault.CodeOf(err), codes, err)
}

// Readable ends the test unless err is one short line that cannot steer a terminal.
func Readable(t testing.TB, err error) {
	t.Helper()
	if text := err.Error(); text == "" || len(text) > maxMessage || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		t.Fatalf("the error of %d bytes is not one short, printable line: %.500q", len(text), text)
	}
}

// Allocates ends the test if work allocates more than limit bytes in all. No
// other test may run meanwhile.
func Allocates(t testing.TB, limit int, work func()) {
	t.Helper()
	// The runtime counts small objects late, a span at a time.
	const slack = 4 << 20
	before := allocated()
	work()
	if used := allocated() - before; used > uint64(limit)+slack {
		t.Fatalf("%d bytes were allocated, and the bound is %d", used, limit)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
