package fault

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Excerpt makes untrusted text, such as a library's message, safe to put in an
// error: short, on one line, and without control characters.
func Excerpt(text string) string {
	// Both ends are kept, since either may name the cause.
	const kept = 100
	if len(text) > 2*kept {
		text = strings.ToValidUTF8(text[:kept], "") + "..." + strings.ToValidUTF8(text[len(text)-kept:], "")
	}
	var out strings.Builder
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		if c != utf8.RuneError && strconv.IsPrint(c) {
			out.WriteRune(c)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}
