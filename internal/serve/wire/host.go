package wire

import "time"

// Host is one hostname of an app.
type Host struct {
	Name    string `json:"name"`
	Account string `json:"account"`
	App     string `json:"app"` // without the account when that is "default"
	// Aliases are the other names by which clients reach the host.
	Aliases []string          `json:"aliases"`
	Labels  map[string]string `json:"labels"`
	// Settings has only what the host overrides.
	Settings Settings `json:"settings"`
	// Limits has those that the host or its app sets.
	Limits      Limits `json:"limits"`
	Incarnation string `json:"incarnation"`
	Node        string `json:"node"`
	Region      string `json:"region"`
	Epoch       uint64 `json:"epoch"`
	// State is stored, restoring, asleep, waking, awake, frozen, hibernated, working, stopping, down, creating,
	// deleting, or unreachable while its node does not answer.
	State string `json:"state"`
	// Reason says why the host is down: fenced, stopped, stop-unproven, held-down, restart-budget, no-build, or the
	// reason of its last failure. An awake host may be unhealthy, and a waking one waiting-for-room.
	Reason string `json:"reason,omitempty"`
	// Problem is set if the host needs an operator: to its reason, or to unreachable, not-saved, held, config-error, rollout-halted or build-failed.
	// It stays out-of-memory or disk-full for ten minutes after such a failure, and crashing for ten minutes after the latest of repeated crashes.
	// With no other, it is process-limit or cpu-limit for ten minutes after that limit has held the host back.
	// A host that was stopped or fenced on purpose has none.
	Problem string `json:"problem,omitempty"`
	// Actions lists which of wake, sleep, hibernate, restart, stop and start apply to the host now, whatever the caller's role.
	Actions []string `json:"actions"`
	// AlwaysOn is set for a host that never sleeps.
	AlwaysOn bool `json:"always_on"`
	// Build is the build that runs, or else the one that the next wake starts.
	Build string `json:"build"`
	// GoodBuild is the last build that passed its probe on this host.
	GoodBuild string `json:"good_build,omitempty"`
	// HeldBy is a build that has failed or is withdrawn, but whose data the host has.
	HeldBy string `json:"held_by,omitempty"`
	Pinned string `json:"pinned,omitempty"`
	// Hold is held or manual while rollouts reach the host only by a release.
	Hold string `json:"hold,omitempty"`
	// ConfigPending is set while the host has not passed with its newest variables, and ConfigError if it failed with them.
	ConfigPending bool   `json:"config_pending"`
	ConfigError   string `json:"config_error,omitempty"`
	Transition    string `json:"transition,omitempty"`
	// Phase and Target tell how far a move has come, and to which node.
	Phase  string `json:"phase,omitempty"`
	Target string `json:"target,omitempty"`
	// Standby is the node that keeps a copy of the host's data, for a failover.
	Standby string `json:"standby,omitempty"`
	// GivenUp is why the last move or restore was given up.
	GivenUp string `json:"given_up,omitempty"`
	Duties  []Duty `json:"duties,omitempty"`
	// Lost names the last few nodes that were fenced while they were the host's holder.
	Lost    []string `json:"lost,omitempty"`
	Stopped bool     `json:"stopped"`
	Fenced  bool     `json:"fenced"`
	Fence   *Fence   `json:"fence,omitempty"`
	// StopUncertain is true unless the host's processes are proven gone.
	StopUncertain bool        `json:"stop_uncertain"`
	PID           int         `json:"pid,omitempty"`
	InFlight      int         `json:"in_flight"`
	Waiting       int         `json:"waiting"`
	LastFailure   *Failure    `json:"last_failure,omitempty"`
	Replication   Replication `json:"replication"`
	CreatedAt     time.Time   `json:"created_at"`
}

// The actions. Each is the last part of its route.
const (
	ActionWake      = "wake"
	ActionSleep     = "sleep"
	ActionHibernate = "hibernate"
	ActionRestart   = "restart"
	ActionStop      = "stop"
	ActionStart     = "start"
)

// Failure is the most recent failed wake or crash of a host.
type Failure struct {
	Reason string `json:"reason"`
	// Message may span lines, and ends with the app's last output.
	Message string    `json:"message"`
	Build   string    `json:"build"`
	At      time.Time `json:"at"`
}

// HostQuery selects a page of hosts, in name order.
type HostQuery struct {
	App  string
	Node string
	// Search is a part of the host's name, or of an alias.
	Search string
	// State is a host's state, where asleep includes stored. Problem is a host's problem, or AnyProblem.
	State, Problem string
	// Labels must all match. Each is "key=value", or "key" for any value.
	Labels []string
	After  string
	Limit  int
}

// HostPage is one page of hosts. Next is the "after" of the following page.
type HostPage struct {
	Hosts []Host `json:"hosts"`
	Next  string `json:"next,omitempty"`
}

// CreateHost asks for a new host.
type CreateHost struct {
	Name   string `json:"name"`
	App    string `json:"app"`
	Region string `json:"region,omitempty"`
	Node   string `json:"node,omitempty"`
	// The rest is in force before the host's first request.
	Env      map[string]string `json:"env,omitempty"`
	Secrets  map[string]string `json:"secrets,omitempty"`
	Aliases  []string          `json:"aliases,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Settings Settings          `json:"settings,omitzero"`
}

// IsBare reports whether the host is to have nothing but its app's.
func (c CreateHost) IsBare() bool {
	return len(c.Env)+len(c.Secrets)+len(c.Aliases)+len(c.Labels) == 0 && c.Settings == (Settings{})
}

// DeleteHost says which incarnation of a hostname to delete.
type DeleteHost struct {
	Incarnation string // empty: the current one
	Purge       bool
	// IfUnused refuses a host that has ever admitted a request.
	IfUnused bool
}

// Fence is a host's closed admission.
type Fence struct {
	Generation uint64 `json:"generation"`
	Owner      string `json:"owner,omitempty"`
}

// FenceRequest asks for a fence. With neither Exclusive nor Owner, the request takes over a lower fence.
type FenceRequest struct {
	Generation uint64 `json:"generation"`
	Exclusive  bool   `json:"exclusive,omitempty"`
	Owner      string `json:"owner,omitempty"`
}

// Evidence says that a fenced host's processes are gone.
type Evidence struct {
	Host        string `json:"host"`
	Incarnation string `json:"incarnation"`
	Generation  uint64 `json:"generation"`
	Owner       string `json:"owner,omitempty"`
	Node        string `json:"node"`
	// Proof is never-launched, cgroup-empty, group-empty, new-boot or node-fenced.
	Proof string `json:"proof"`
}

// Lift is the result of an unfence. Lifted is false if there was no fence.
type Lift struct {
	Lifted bool `json:"lifted"`
}

// LogLine is one line of a host's log.
type LogLine struct {
	Time time.Time `json:"time"`
	// Source is app, sidecar, init, migrate, test, schedule or torpor.
	Source string `json:"source"`
	Text   string `json:"text"`
}

// LogQuery selects log lines.
type LogQuery struct {
	Tail   int // zero: all that are kept
	Follow bool
}
