package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
)

// toLF converts line ends, since TOML allows no lone CR and would keep a CRLF inside a multi-line string.
var toLF = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// normalize returns a file as UTF-8 with LF line ends. Decode removes one
// byte-order mark, and a file that was converted twice starts with more.
func normalize(raw []byte) string {
	return toLF.Replace(strings.TrimLeft(text.Decode(raw), "\ufeff"))
}

// syntaxError reports the TOML library's error, and quotes the line with its invisible characters spelled out.
func syntaxError(source string, err error) error {
	lines, row := strings.Split(source, "\n"), 1
	if positioned, ok := errors.AsType[*toml.DecodeError](err); ok {
		row, _ = positioned.Position()
		row = min(max(row, 1), len(lines))
	}
	message := strings.TrimPrefix(err.Error(), "toml: ")
	return errorAt(row, "invalid TOML: %s; the line is: %s", fault.Excerpt(message), fault.Excerpt(fmt.Sprintf("%.80s", lines[row-1])))
}

// noLine is the line of a value that comes from no file.
const noLine = -1

// errorAt reports a problem on a line, counted from one.
func errorAt(line int, format string, args ...any) error {
	if line == noLine {
		return fault.New(fault.Invalid, format, args...)
	}
	return fault.New(fault.InvalidConfig, "%s:%d: %w", FileName, line, fmt.Errorf(format, args...))
}
