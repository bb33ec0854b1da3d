package wire

import (
	"maps"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/fault"
)

// AppLogLine is a line of one of an app's hosts, or else news of a node.
type AppLogLine struct {
	Time time.Time `json:"time"`
	// Host is empty in news of a node.
	Host string `json:"host,omitempty"`
	Node string `json:"node"`
	// Source is as in LogLine.
	Source string `json:"source"`
	Text   string `json:"text"`
	// Event is NodeMissing or NodeBack in news of a node.
	Event string `json:"event,omitempty"`
}

// The events in an app's log.
const (
	NodeMissing = "node-missing"
	NodeBack    = "node-back"
)

// MissingNodes has the names of the nodes whose lines an app's log lacks.
type MissingNodes map[string]bool

// Note takes in the next line of the log.
func (m MissingNodes) Note(line AppLogLine) {
	switch line.Event {
	case NodeMissing:
		m[line.Node] = true
	case NodeBack:
		delete(m, line.Node)
	}
}

// Err names the nodes, and is nil if there are none.
func (m MissingNodes) Err() error {
	if len(m) == 0 {
		return nil
	}
	return fault.New(fault.Unavailable, "the log lacks the lines of the hosts on %s\nsee: torpor node list", strings.Join(slices.Sorted(maps.Keys(m)), ", "))
}
