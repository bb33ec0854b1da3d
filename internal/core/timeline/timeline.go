// Package timeline decides what is kept of the events of a host's life, and what follows from them.
package timeline

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/lifecycle"
)

// Kind says what happened.
type Kind string

// The kinds. Thaw ends a hibernation, and Epoch says that the data was created, moved, fetched or restored.
const (
	Wake      Kind = "wake"
	Hibernate Kind = "hibernate"
	Thaw      Kind = "thaw"
	Stop      Kind = "stop"
	Swap      Kind = "swap"
	Failure   Kind = "failure"
	Epoch     Kind = "epoch"
	Note      Kind = "note"
)

// Event is one entry of a timeline. Its time, node and kind identify it.
type Event struct {
	Time time.Time `json:"time"`
	Node string    `json:"node"`
	Kind Kind      `json:"kind"`
	// Text is for people. That of a failure ends with the app's last output.
	Text  string        `json:"text"`
	Build buildid.Start `json:"build,omitzero"`
	// Took is how long a wake took.
	Took time.Duration `json:"took,omitempty"`
	// Request is the one that caused a wake or a thaw.
	Request string `json:"request,omitempty"`
	// Reason is that of a failed wake or a crash.
	Reason lifecycle.Reason `json:"reason,omitempty"`
}

const (
	// Kept is the most events that a timeline has.
	Kept = 500
	// keptFailures is how many of the newest failures stay in full, however many events follow.
	keptFailures = 10
	// The most text of such a failure, and of any other event.
	failureBytes = 16 << 10
	textBytes    = 500
)

func compare(a, b Event) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Kind, b.Kind))
}

// Merge returns what is kept of the events of several copies, oldest first.
func Merge(copies ...[]Event) []Event {
	all := slices.Concat(copies...)
	slices.SortStableFunc(all, compare)
	all = slices.CompactFunc(all, func(a, b Event) bool { return compare(a, b) == 0 })
	var kept []Event
	var failures, others int
	for _, event := range slices.Backward(all) {
		switch {
		case event.Reason != "" && failures < keptFailures:
			failures++
			event.Text = shorten(event.Text, failureBytes)
		case others < Kept-keptFailures:
			others++
			event.Text = shorten(event.Text, textBytes)
		default:
			continue
		}
		kept = append(kept, event)
	}
	slices.Reverse(kept)
	return kept
}

// shorten cuts from the middle, since a traceback names its cause in its first line or in its last.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const gap = " ... "
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], "")
}

// Missing returns the events that a copy lacks.
func Missing(events, copied []Event) []Event {
	copied = slices.SortedFunc(slices.Values(copied), compare)
	return slices.DeleteFunc(slices.Clone(events), func(event Event) bool {
		_, found := slices.BinarySearchFunc(copied, event, compare)
		return found
	})
}
