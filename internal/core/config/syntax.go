package config

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"torpor/internal/core/fault"
)

var (
	assignment = regexp.MustCompile(`^\s*([\w.-]+)\s*=`)
	bareValue  = regexp.MustCompile(`^\s*[\w.-]+\s*=[\s\[]*[^\s"'\[{]`)
	colonValue = regexp.MustCompile(`^\s*[\w.-]+\s*:`)
	// The library names the first byte of a character as if it were a character itself.
	misreadByte = regexp.MustCompile(`:? U\+00[89A-F][0-9A-F]( '.')?`)
)

func syntaxError(text string, err error) error {
	lines, row := strings.Split(text, "\n"), 1
	if positioned, ok := errors.AsType[*toml.DecodeError](err); ok {
		row, _ = positioned.Position()
		row = min(max(row, 1), len(lines))
	}
	line, message := lines[row-1], strings.TrimPrefix(err.Error(), "toml: ")
	if match := assignment.FindStringSubmatch(line); match != nil {
		message = match[1] + ": " + message
	}
	message = fault.Excerpt(misreadByte.ReplaceAllString(message, ""))
	switch {
	case strings.Contains(message, "already"):
		message += "; keep only one"
	case !utf8.ValidString(line):
		message += "; save the file as UTF-8"
	case strings.ContainsAny(line, "“”„‘’"):
		message += `; replace the curly quotes with straight ones (")`
	case strings.ContainsAny(line, "\u00a0\u202f\u200b\u3000\ufeff"):
		message += "; the line has a non-breaking or invisible space: type it again"
	case strings.Contains(message, "escape"):
		message += "; double the backslash, or use 'single quotes'"
	case bareValue.MatchString(line):
		message += `; put text in quotes, like "5m"`
	case strings.HasPrefix(line, "```"):
		message += "; remove the Markdown fence"
	case colonValue.MatchString(line):
		message += "; write key = value, with no colon"
	}
	return errorAt(row, "%s", message)
}
