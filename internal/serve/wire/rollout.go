package wire

import "time"

// Rollout is an app's most recent deploy, change of variables, retry or rollback.
type Rollout struct {
	ID    string `json:"id"`
	App   string `json:"app"`
	Build string `json:"build"`
	// Config identifies the app's variables that go with the build, if it has any.
	Config string `json:"config,omitempty"`
	// State is trying (on the canary), swapping (the other awake hosts), done, failed, rolling-back or rolled-back.
	State  string `json:"state"`
	Paused bool   `json:"paused"`
	// Canary is set while the build is being tried on that host.
	Canary string `json:"canary,omitempty"`
	// Swapped counts the hosts on which the build has passed, and Skipped those
	// that could not try it. Sleeping hosts are not counted.
	Swapped  int `json:"swapped"`
	Skipped  int `json:"skipped"`
	Queued   int `json:"queued"`
	Running  int `json:"running"`
	Settling int `json:"settling"`
	// Parked counts the queued hosts that wait for a release, or for the end of a beta. The rollout is done without them.
	Parked int `json:"parked"`
	// NewHost is the incarnation of the host that this deploy created, if any.
	NewHost string `json:"new_host,omitempty"`
	// Host, Reason and Message say where and why a rollout failed. Message may
	// span lines, and ends with the app's last output. A Report leaves it out.
	Host    string `json:"host,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Variables names the app's variables that are to blame for that failure, if the build is not.
	Variables []string `json:"variables,omitempty"`
	// FailedHosts names the hosts on which the build has failed, and Tolerate is how many may before the rollout halts.
	FailedHosts []string  `json:"failed_hosts,omitempty"`
	Tolerate    int       `json:"tolerate"`
	StartedAt   time.Time `json:"started_at"`
	// Warnings name settings that have no effect, or that some node cannot honour.
	Warnings []string `json:"warnings,omitempty"`
}

// Report is where an app's builds are.
type Report struct {
	Rollout Rollout `json:"rollout"`
	// Halt is the failure that has halted a rollout, until a retry, a rollback or another rollout deals with it.
	Halt *BookEntry `json:"halt,omitempty"`
	// Advice is set while a failed rollout needs an operator.
	Advice *Advice `json:"advice,omitempty"`
	// These count the hosts by their attempt. Untried counts the sleepers that have yet to run their installed build.
	Queued   int `json:"queued"`
	Running  int `json:"running"`
	Settling int `json:"settling"`
	Untried  int `json:"untried"`

	Hosts []HostReport `json:"hosts"`
	Book  []BookEntry  `json:"failure_book"`
}

// HostReport is one host's builds.
type HostReport struct {
	Name      string `json:"name"`
	Account   string `json:"account"`
	App       string `json:"app"`
	Installed string `json:"installed"`
	// Serving is empty unless the host is awake.
	Serving string `json:"serving"`
	Good    string `json:"good"`
	Awake   bool   `json:"awake"`
	// Transient is set while the host starts or stops, or its node does not answer.
	Transient bool `json:"transient"`
	// Untried is set if the host sleeps, and has yet to run its installed build.
	Untried bool `json:"untried"`
	// Halted is set if a failure on another host keeps the installed build from this one.
	Halted bool `json:"halted"`
	// Attempt is settling, running, queued, down, failed or empty.
	Attempt      string `json:"attempt"`
	AttemptBuild string `json:"attempt_build,omitempty"`
	HeldBy       string `json:"held_by,omitempty"`
	// AttemptNumber and Reason are those of the host's own failure, or of the build that it is bound to.
	AttemptNumber uint64 `json:"attempt_number,omitempty"`
	Reason        string `json:"reason,omitempty"`
	Pinned        bool   `json:"pinned"`
	// Hold is held or manual while rollouts reach the host only by a release.
	Hold          string `json:"hold,omitempty"`
	Beta          bool   `json:"beta"`
	ConfigPending bool   `json:"config_pending"`
	ConfigError   string `json:"config_error,omitempty"`
}

// What an entry of the failure book blames.
const (
	BlamesBuild     = "build"
	BlamesVariables = "variables"
	BlamesSettings  = "settings"
)

// BookEntry is the failure of a build, or of the app's variables, on one host.
type BookEntry struct {
	Account string `json:"account"`
	App     string `json:"app"`
	Build   string `json:"build"`
	Config  string `json:"config,omitempty"`
	Host    string `json:"host"`
	// Swap is hold or overlap.
	Swap    string `json:"swap"`
	Reason  string `json:"reason"`
	Attempt uint64 `json:"attempt"`
	// PromotedAt is absent if the build failed on its canary.
	PromotedAt *time.Time `json:"promoted_at,omitempty"`
	FailedAt   time.Time  `json:"failed_at"`
	HeldDown   bool       `json:"held_down"`
	// Blames is build, variables or the host's settings. Variables names the variables that differ from the ones with which the build has passed.
	Blames    string   `json:"blames"`
	Variables []string `json:"variables,omitempty"`
	// HostOnly is set if the entry keeps the build from this host alone, as a tolerated failure does.
	HostOnly bool `json:"host_only"`
	// RetryReplaces is the later build that a retry of this one's rollout would take the app's hosts away from.
	RetryReplaces string `json:"retry_replaces,omitempty"`
	// RetryNeedsBuild is set if a retry of the rollout means this entry only when it names the build.
	RetryNeedsBuild bool `json:"retry_needs_build,omitempty"`
}

// Retry names an entry of the failure book. Left empty, it names the newest that applies.
type Retry struct {
	Build   string `json:"build,omitempty"`
	Attempt uint64 `json:"attempt,omitempty"`
	// IfRollout, if given, must be the id of the app's latest rollout.
	IfRollout string `json:"if_rollout,omitempty"`
}

// Retried is the result of a retry. Started is false if it was stale or repeated, and did nothing.
type Retried struct {
	Started bool    `json:"started"`
	Rollout Rollout `json:"rollout"`
}

// Rollback says what to do with hosts whose data or schema the withdrawn build has changed.
type Rollback struct {
	// Data is with-data or keep-data. With neither, such hosts stay on that build.
	Data   string `json:"data,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
	// IfRollout, if given, must be the id of the app's latest rollout.
	IfRollout string `json:"if_rollout,omitempty"`
}

// RolledBack is the result of a rollback, or what it would do.
type RolledBack struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Variables names those whose change is withdrawn, if From and To are the same. No other rollback changes any.
	Variables []string `json:"variables,omitempty"`
	// Hosts lists the hosts that had the withdrawn build's data.
	Hosts []HostRollback `json:"hosts"`
}

// HostRollback is one host in a rollback.
type HostRollback struct {
	Name string `json:"name"`
	// Point is what with-data restores. Without a point, the host stays bound to the withdrawn build.
	Point string `json:"point,omitempty"`
	// TookWrites is set if the data has changed since clients were admitted to the build. With-data sets those writes aside.
	TookWrites bool `json:"took_writes"`
	// Held is set, after a rollback that was waited for, if the host is still on the withdrawn build.
	Held bool `json:"held"`
}

// Pin names a build by its id, or by the start of it.
type Pin struct {
	Build string `json:"build"`
}

// Hold is a host that rollouts reach only by a release.
type Hold struct {
	Host string `json:"host"`
	// Manual is set if each rollout needs a release of its own, and Released if the latest has had it.
	Manual   bool `json:"manual"`
	Released bool `json:"released"`
	// Waiting is set while the host's swap waits in the queue.
	Waiting bool `json:"waiting"`
	// Build is the one that the host is on, if it has run any.
	Build string `json:"build,omitempty"`
}

// HoldStep keeps rollouts from a host. With Manual, each needs a release of its own.
type HoldStep struct {
	Host   string `json:"host"`
	Manual bool   `json:"manual,omitempty"`
}

// ReleaseStep lets a rollout reach a host. With ForGood, one that was left for manual release follows later ones too.
type ReleaseStep struct {
	Host    string `json:"host"`
	ForGood bool   `json:"for_good,omitempty"`
}

// OperationQuery selects operations.
type OperationQuery struct {
	All  bool
	Host string
}

// OperationList is operations, oldest first.
type OperationList struct {
	Operations []Operation `json:"operations"`
}

// Operation is planned work on a host.
type Operation struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	App  string `json:"app"`
	// Action is start, stop, restart, rebuild or destroy.
	Action string `json:"action"`
	// State is waiting, running, awaiting-health, done, failed or cancelled.
	State string `json:"state"`
	// Sources lists beta, campaign, watchdog or maintenance, or manual for an operator's own.
	Sources []string `json:"sources"`
	// Cause is the watchdog's incident (health, drift) or else the maintenance job (by-hand, periodic, update).
	Cause string `json:"cause,omitempty"`
	Rank  int    `json:"rank"`
	// Blocker is null unless the operation waits for something.
	Blocker *Blocker `json:"blocker"`
	// Reason is a word that says why the operation failed or was cancelled.
	Reason    string     `json:"reason,omitempty"`
	Message   string     `json:"message,omitempty"`
	CreatedAt time.Time  `json:"created_at"`
	EndedAt   *time.Time `json:"ended_at,omitempty"`
}

// Blocker says why an operation waits.
type Blocker struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Clears is true if the blocker goes away without an operator.
	Clears bool `json:"clears"`
	// Label names what blocks, and Link is its path in the API.
	Label string `json:"label"`
	Link  string `json:"link"`
}

// The states in which a rollout has ended.
const (
	RolloutDone       = "done"
	RolloutFailed     = "failed"
	RolloutRolledBack = "rolled-back"
)
