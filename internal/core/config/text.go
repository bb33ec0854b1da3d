package config

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"

	"torpor/internal/core/fault"
)

// normalize undoes what editors do to a file: it returns UTF-8 with LF line
// ends and no byte-order mark.
func normalize(raw []byte) (string, error) {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(raw, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(raw, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	}
	text := string(raw)
	if order != nil {
		units := make([]uint16, len(raw)/2)
		for i := range units {
			units[i] = order.Uint16(raw[2*i:])
		}
		text = string(utf16.Decode(units))
		if len(raw)%2 != 0 {
			return "", errorAt(strings.Count(text, "\n")+1, "the file ends in the middle of a UTF-16 character; save it as UTF-8")
		}
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, "\ufeff"))
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", errorAt(strings.Count(before, "\n")+1, "the line has a NUL byte; save the file as plain UTF-8 text")
	}
	return text, nil
}

// errorAt reports a problem on a line, counted from one.
func errorAt(line int, format string, args ...any) error {
	return fault.New(fault.InvalidConfig, "%s:%d: %w", FileName, line, fmt.Errorf(format, args...))
}
