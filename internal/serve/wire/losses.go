package wire

import "time"

// NodeLoss is one time that a node was fenced while it had hosts.
type NodeLoss struct {
	// ID is the enrollment that the fence ended.
	ID   uint64 `json:"id"`
	Node string `json:"node"`
	// Reason is silent, no-store or operator. At is when other nodes became free to take the hosts.
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
	// State is lost, returned or removed. EndedAt is when the node returned or was removed.
	State   string     `json:"state"`
	EndedAt *time.Time `json:"ended_at,omitempty"`
	// Hosts counts the hosts that the node had, and Awake those with processes at its last renewal.
	Hosts int `json:"hosts"`
	Awake int `json:"awake"`
	// Moved counts those that other nodes have taken, and MovedTo counts them by node.
	Moved   int            `json:"moved"`
	MovedTo map[string]int `json:"moved_to"`
}

// LossPage is a loss with some of its hosts: first those that moved, and then the others, each in name order.
type LossPage struct {
	Loss  NodeLoss   `json:"loss"`
	Hosts []LostHost `json:"hosts"`
	// Next is the value of after for the next page. It is absent on the last.
	Next string `json:"next,omitempty"`
}

// The outcomes of a lost node's hosts.
const (
	// HostMoved is that of a host which another node has taken.
	HostMoved = "moved"
	// HostWaiting is that of a host which nothing has needed since. Another node takes it when something does.
	HostWaiting = "waiting"
	// HostReturned is that of a host which the node took back when it returned.
	HostReturned = "returned"
)

// LostHost is a host that a lost node had. One that was deleted since is listed only if it had moved.
type LostHost struct {
	Name    string `json:"name"`
	Account string `json:"account"`
	App     string `json:"app"`
	// Outcome is moved, waiting or returned. To and At say where and when, unless the host is waiting.
	Outcome string     `json:"outcome"`
	To      string     `json:"to,omitempty"`
	At      *time.Time `json:"at,omitempty"`
	// Node is the host's holder now, if it has one.
	Node    string `json:"node,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
}
