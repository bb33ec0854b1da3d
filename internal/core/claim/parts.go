package claim

import (
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/config"
)

// Identity says which host a claim is about.
type Identity struct {
	Name string
	App  string
	// Incarnation tells this life of the hostname from earlier and later ones.
	Incarnation string
	// Aliases are the host's other names, in order.
	Aliases []string
	// Serial is never reused, so that a uid derived from it is the host's alone.
	Serial uint64
	// CreateKey is the idempotency key of the call that created the host.
	CreateKey string
	CreatedAt time.Time
}

// Placement says where a host is, and where it has been.
type Placement struct {
	Region string
	// Holder is the node that has the host. It is zero while none has, as after a recovery.
	Holder Holder
	// Visited names the other nodes that may have a log of the host, or a folder set aside.
	Visited []string
	// Lost lists the last few holders that were fenced while they had the host.
	Lost []Holder
	// Standby is the node that keeps a trailing copy of the data, and is preferred as the next holder. It may be out of date.
	Standby string
}

// Builds says which builds a host has run, and which it may run.
type Builds struct {
	// Good is the last build that passed on the host.
	Good buildid.ID
	// Trial is what is being tried, and Last the trial that brought the present build.
	Trial, Last *Trial
	// BoundTo is a failed or withdrawn build that may have written the host's data.
	// No older build starts on that data.
	BoundTo buildid.ID
	// Return is set while a rollback has yet to take the host from the build that it is bound to.
	Return Way
	// Pin is a build that the host stays on, whatever its app deploys.
	Pin    buildid.ID
	Permit Permit
	// Hold keeps rollouts from the host, except the rollout of the build Released.
	Hold     RolloutHold
	Released buildid.ID
}

// Variables has a host's own environment variables.
type Variables struct {
	// Env is what the operator has set, in name order. EnvRevision counts its changes.
	Env         []Variable
	EnvRevision uint64
	// EnvError is why the latest revision failed, if it did.
	EnvError string
	// GoodEnv is the last revision that passed on the host, and GoodRevision its number.
	GoodEnv      []Variable
	GoodRevision uint64
}

// Terms has what the operator has chosen for this host alone. A change replaces a value, and never alters one.
type Terms struct {
	Labels Labels
	// Settings is nil unless the host overrides a key of torpor.toml.
	Settings *config.Settings
}

// Data says where in the store a host's data is.
type Data struct {
	// Used is committed before the first request is admitted.
	Used bool
	// Source is the epoch that has the data, and a round that is known to be
	// saved in it. A restore below that round is refused.
	Source Position
	// Attempt is the highest epoch handed out. AttemptID names the call that got
	// it, and is empty once the attempt can no longer be committed.
	Attempt   uint64
	AttemptID string
	// GivenUp is why the last restore in place, or move, was given up.
	GivenUp string
}

// Control says what keeps a host from running.
type Control struct {
	// Stopped is set while the operator wants the host to refuse wakes.
	Stopped bool
	// Fence is the operator's. A transition has a fence of its own.
	Fence Fence
	// Restarts has the times of the watchdog's latest restarts.
	Restarts []time.Time
	// Exhausted is set once those restarts were too many, and the host is down.
	Exhausted bool
}
