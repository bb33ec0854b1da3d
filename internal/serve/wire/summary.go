package wire

import "time"

// AnyProblem selects the hosts that have a problem, whichever it is.
const AnyProblem = "any"

// The problems of a host on which a rollout has failed, and of its app.
const (
	// RolloutHalted is that of the failure which keeps the build from all further hosts.
	RolloutHalted = "rollout-halted"
	// BuildFailed is that of any other.
	BuildFailed = "build-failed"
)

// Summary counts the hosts that the caller reaches.
type Summary struct {
	// Time is the clock of the node that answers. Without a Quorum, the counts are from the last state that the node received.
	Time   time.Time `json:"time"`
	Quorum bool      `json:"quorum"`
	Hosts  int       `json:"hosts"`
	// States counts the hosts by state, with stored as asleep.
	States map[string]int `json:"states"`
	// Problems is sorted with the most widespread first.
	Problems []Problem    `json:"problems"`
	Apps     []AppSummary `json:"apps"`
	// Nodes has the nodes that hold hosts, in name order.
	Nodes []NodeSummary `json:"nodes"`
	// Wakes lists the latest wakes that passed their probe, newest first. A node forgets its own when it stops.
	Wakes []Wake `json:"wakes"`
}

// Problem counts the hosts that have the same problem.
type Problem struct {
	Problem string `json:"problem"`
	Hosts   int    `json:"hosts"`
	// Examples names the first few.
	Examples []string `json:"examples"`
	// Apps names the apps whose rollout has halted. It is listed even if its host has a graver problem, or is gone.
	Apps []string `json:"apps,omitempty"`
}

// AppSummary counts one app's hosts.
type AppSummary struct {
	Name string `json:"name"`
	// Problem is as in App.
	Problem string         `json:"problem,omitempty"`
	Hosts   int            `json:"hosts"`
	States  map[string]int `json:"states"`
	// Builds counts the hosts by the last build that passed there. Those that have never run are left out.
	Builds map[string]int `json:"builds"`
}

// NodeSummary counts one node's hosts by state.
type NodeSummary struct {
	Name   string         `json:"name"`
	States map[string]int `json:"states"`
}

// Wake is one start of a host, and how long it took to pass its probe.
type Wake struct {
	Time    time.Time `json:"time"`
	Host    string    `json:"host"`
	Seconds float64   `json:"seconds"`
}

// Timeline is what has happened to a host, newest first, as far as its log on its present node goes back.
type Timeline struct {
	Events []Event `json:"events"`
}

// Event is one entry of a timeline.
type Event struct {
	Time time.Time `json:"time"`
	// Kind is wake, stop, swap, failure or note.
	Kind string `json:"kind"`
	// Text is for people, and may span lines. A failure's text ends with the app's last output.
	Text string `json:"text"`
	// Seconds is how long a wake took.
	Seconds float64 `json:"seconds,omitempty"`
}
