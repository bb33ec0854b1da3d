package hostlog

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzOutputBecomesBoundedPrintableLinesWithoutItsSecret(f *testing.F) {
	const secret = "s3cr3t-pa55"
	f.Add("a\r\n\x1b[31m", "\x1b[0m\x1b[2J\u202e\xff\n", uint16(0), uint16(1))
	f.Add("é", "é\n2030-01-01T00:00:00.000000Z torpor forged", uint16(maxLineBytes-5), uint16(4096))
	f.Fuzz(func(t *testing.T, before, after string, padding, pieceSize uint16) {
		output := strings.Repeat("x", int(padding)%(2*maxLineBytes)) + before + secret + after
		parts := partsOf([]string{secret})
		c := Capture{mask: maskOf(parts), split: splitter{whole: parts}}
		var lines []string
		for piece := range slices.Chunk([]byte(output), 64+int(pieceSize)) {
			lines = append(lines, c.masked(c.split.feed(piece))...)
			if len(c.split.unfinished) > maxLineBytes+2 {
				t.Fatalf("%d bytes are buffered", len(c.split.unfinished))
			}
		}
		lines = append(lines, c.masked(c.split.flush())...)
		if all := strings.Join(lines, "\n"); strings.Contains(all, secret) || strings.Count(all, "[secret]") < strings.Count(output, secret) {
			t.Fatalf("the secret is not masked in %q", lines)
		}
		for _, text := range lines {
			// An escape takes up to four bytes for one.
			if len(text) > 4*(maxLineBytes+2) || !utf8.ValidString(text) || strings.ContainsFunc(text, needsEscape) {
				t.Fatalf("the log would contain %q", text)
			}
			if read := parseLast("2030-01-01T00:00:00.000000Z app "+text+"\n", 0); len(read) != 1 || read[0].Source != "app" || read[0].Text != text {
				t.Fatalf("%q is read as %+v", text, read)
			}
		}
	})
}
