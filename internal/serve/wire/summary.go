package wire

import "time"

// AnyProblem selects the hosts that have a problem, whichever it is.
const AnyProblem = "any"

// Closed selects, in place of a state, the hosts that are down only because an operator has stopped or fenced them.
const Closed = "closed"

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
	// Closed counts those of the hosts that are down which an operator has stopped or fenced, and which have no problem.
	Closed int `json:"closed"`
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
	Closed  int            `json:"closed"`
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
