package timeline

import (
	"bytes"
	"encoding/json"
)

// Encode returns a line of JSON for each event. A line begins with its newline,
// so that half a line, which a crash can leave in a file, does not swallow the next.
func Encode(events ...Event) (lines []byte) {
	for _, event := range events {
		if line, err := json.Marshal(event); err == nil {
			lines = append(append(lines, '\n'), line...)
		}
	}
	return lines
}

// Decode skips the lines that are damaged.
func Decode(lines []byte) (events []Event) {
	for line := range bytes.Lines(lines) {
		var event Event
		if json.Unmarshal(line, &event) == nil && event.Kind != "" {
			events = append(events, event)
		}
	}
	return events
}
