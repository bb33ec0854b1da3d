package wire

import "time"

// Timeline is what has happened to a host, on any node. Both lists are newest first.
type Timeline struct {
	Events []Event `json:"events"`
	// Periods covers the time since the oldest of the events. Between two periods the host had no app that served.
	Periods []Period `json:"periods"`
	// Incomplete is set if the store did not answer, so that events from other nodes may be missing.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Event is one entry of a timeline.
type Event struct {
	Time time.Time `json:"time"`
	// Kind is wake, hibernate, thaw, stop, swap, failure, epoch or note.
	Kind string `json:"kind"`
	Node string `json:"node"`
	// Text is for people, and may span lines. A failure's text ends with the app's last output.
	Text string `json:"text"`
	// Build is that of a wake, a swap or a failure.
	Build string `json:"build,omitempty"`
	// Seconds is how long a wake took.
	Seconds float64 `json:"seconds,omitempty"`
	// Request is the method and path of the request that caused a wake or a thaw.
	Request string `json:"request,omitempty"`
	// Reason is as in Failure.
	Reason string `json:"reason,omitempty"`
}

// Period is a stretch of time in which a host was awake, or was hibernated.
type Period struct {
	State string    `json:"state"`
	Node  string    `json:"node"`
	From  time.Time `json:"from"`
	// Until is absent while the period lasts.
	Until *time.Time `json:"until,omitempty"`
	// Interrupted is set if the node recorded no end, as when it was lost. The period was over by Until, and perhaps long before.
	Interrupted bool `json:"interrupted,omitempty"`
}
