package hostlog

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A record on disk is the time, the source and the text, with a space between them.
const (
	timeLayout   = "2006-01-02T15:04:05.000000Z"
	maxLineBytes = 8 << 10
)

// Line is one line of a log. Its text is valid UTF-8 with no control character but tab.
type Line struct {
	Time         time.Time
	Source, Text string
}

func parseRecord(record string) (Line, bool) {
	stamp, rest, _ := strings.Cut(record, " ")
	source, text, whole := strings.Cut(rest, " ")
	at, err := time.Parse(timeLayout, stamp)
	return Line{Time: at, Source: source, Text: strings.ToValidUTF8(text, "\ufffd")}, whole && err == nil
}

// splitter cuts a stream of bytes into printable lines of bounded length.
type splitter struct {
	unfinished []byte
	// whole lists the secrets, which the cut in a long line must not split.
	whole []string
}

func (s *splitter) feed(p []byte) []string {
	var lines []string
	rest := append(s.unfinished, p...)
	for {
		// The two extra bytes let a line of full length end in CRLF.
		window := rest[:min(len(rest), maxLineBytes+2)]
		if end := bytes.IndexByte(window, '\n'); end >= 0 {
			lines = append(lines, printable(rest[:end]))
			rest = rest[end+1:]
			continue
		}
		if len(window) < maxLineBytes+2 {
			s.unfinished = bytes.Clone(rest)
			return lines
		}
		end := s.cutBeforeSecret(rest, runeBoundary(rest, maxLineBytes))
		lines = append(lines, printable(rest[:end]))
		rest = rest[end:]
	}
}

// runeBoundary returns the nearest place at or before at that is not inside a character.
func runeBoundary[T string | []byte](text T, at int) int {
	end := at
	for end > at-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return end
}

// cutBeforeSecret moves a cut back to the start of a secret that spans it, or that
// may span it once more output has arrived.
func (s *splitter) cutBeforeSecret(rest []byte, end int) int {
	cut := end
	for _, text := range s.whole {
		for start := max(end-len(text)+1, 1); start < cut; start++ {
			if n := min(len(text), len(rest)-start); string(rest[start:start+n]) == text[:n] {
				cut = start
			}
		}
	}
	return cut
}

func (s *splitter) peek() []string {
	if len(s.unfinished) == 0 {
		return nil
	}
	return []string{printable(s.unfinished)}
}

func (s *splitter) flush() []string {
	lines := s.peek()
	s.unfinished = nil
	return lines
}

var colour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// printable drops colours, and spells out whatever could move a terminal's
// cursor or reorder the line.
func printable(raw []byte) string {
	text := strings.TrimRight(string(raw), "\r")
	if strings.Contains(text, "\x1b") {
		text = colour.ReplaceAllString(text, "")
	}
	if !strings.ContainsFunc(text, needsEscape) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		c, size := utf8.DecodeRuneInString(text)
		if needsEscape(c) {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(c)
		}
		text = text[size:]
	}
	return out.String()
}

func needsEscape(c rune) bool {
	if c < utf8.RuneSelf {
		return c != '\t' && unicode.IsControl(c)
	}
	return c == utf8.RuneError || unicode.In(c, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}
