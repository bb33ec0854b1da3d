package wire

import "time"

// NodeList is every member of the cluster.
type NodeList struct {
	Nodes []Member `json:"nodes"`
	// Warnings say what an operator should know of the cluster's shape, such as that it tolerates no loss.
	Warnings []string `json:"warnings"`
	// NoQuorum is present while the node that answers knows of no leader.
	NoQuorum *NoQuorum `json:"no_quorum,omitempty"`
	// Losses lists the latest times that a node with hosts was lost, newest first.
	Losses []NodeLoss `json:"losses"`
}

// NoQuorum says what the quorum lacks, as seen from the node that answers.
type NoQuorum struct {
	// Start names the voters that do not answer. Needed of them must come back.
	Start  []string `json:"start"`
	Needed int      `json:"needed"`
	// Advice says the same in a sentence.
	Advice string `json:"advice"`
}

// Member is one node, as the cluster knows it.
type Member struct {
	Name       string   `json:"name"`
	Region     string   `json:"region"`
	Roles      []string `json:"roles"`
	Enrollment uint64   `json:"enrollment"`
	// State is joining, up, draining, drained, leaving, silent, fencing, fenced or stopped.
	// Without a quorum, a node that has no fence and does not answer is unreachable.
	State string `json:"state"`
	// Reason says why the node was fenced: silent, no-store or operator.
	Reason string `json:"reason,omitempty"`
	// Answers is present only without a quorum. It says whether the node that was called reaches this one now.
	Answers *bool `json:"answers,omitempty"`
	Leader  bool  `json:"leader"`
	Voter   bool  `json:"voter"`
	// Address is the cluster port's address, and Listen is the edge's.
	Address string `json:"address"`
	Listen  string `json:"listen,omitempty"`
	Version string `json:"version"`
	// Hosts counts the hosts whose holder the node is, and Awake those with processes at its last renewal.
	Hosts     int  `json:"hosts"`
	Awake     int  `json:"awake"`
	Capacity  int  `json:"capacity"`
	Draining  bool `json:"draining"`
	StoreDown bool `json:"store_down"`
	// Standbys counts the hosts whose standby the node is.
	Standbys int `json:"standbys"`
	// Full is set if the node has no capacity for another wake, and no idle host to put to sleep.
	Full bool `json:"full"`
	// Lease is absent while the node has none: before its first renewal, and from its fence on.
	Lease *Lease `json:"lease,omitempty"`
}

// Lease is a node's permission to run hosts, as the Raft log records it.
type Lease struct {
	Renewals uint64 `json:"renewals"`
	// AgeSeconds is the time since the last renewal, counted in the leader's batches, so it stands still without a quorum.
	AgeSeconds float64 `json:"age_seconds"`
	// TermSeconds is how long a renewal lasts.
	TermSeconds float64 `json:"term_seconds"`
}

// NewJoinToken asks for a token with which one node can join.
type NewJoinToken struct {
	// Roles are those that the node may take. With none it may take any.
	Roles  []string `json:"roles,omitempty"`
	Region string   `json:"region,omitempty"`
	// TTL is a duration such as "1h", which is the default.
	TTL string `json:"ttl,omitempty"`
}

// JoinToken is shown once.
type JoinToken struct {
	Token    string    `json:"token"`
	Roles    []string  `json:"roles"`
	Region   string    `json:"region,omitempty"`
	Expires  time.Time `json:"expires"`
	Warnings []string  `json:"warnings"`
}

// RegionList is every region.
type RegionList struct {
	Regions []Region `json:"regions"`
}

// Region is a group of nodes that share a store.
type Region struct {
	Name  string `json:"name"`
	Store string `json:"store"`
	Nodes int    `json:"nodes"`
	Hosts int    `json:"hosts"`
	// Migration is the change of store that is under way, or the last one if it failed.
	Migration *Migration `json:"migration,omitempty"`
}

// Migration is the change of a region's store.
type Migration struct {
	// State is checking, copying, switched or failed.
	State   string `json:"state"`
	Store   string `json:"store,omitempty"`
	Message string `json:"message,omitempty"`
}

// NewRegion asks for a region.
type NewRegion struct {
	Name  string `json:"name"`
	Store string `json:"store"`
}

// Migrate asks for a region's store to be replaced by an empty one.
type Migrate struct {
	Store string `json:"store"`
}

// Move says where a host should go: to a node, or to any node of a region.
type Move struct {
	Node   string `json:"node,omitempty"`
	Region string `json:"region,omitempty"`
}

// Duty is clean-up that a node or a region still owes a host.
type Duty struct {
	// Kind is describe, release, clear, discard or erase.
	Kind   string `json:"kind"`
	Node   string `json:"node,omitempty"`
	Region string `json:"region,omitempty"`
}
