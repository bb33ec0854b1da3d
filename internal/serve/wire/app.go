package wire

import "time"

// App is a name with builds.
type App struct {
	Name    string `json:"name"` // without the account when that is "default"
	Account string `json:"account"`
	// Build is empty until a deploy has succeeded.
	Build string `json:"build"`
	// Previous is the build before that, and RollsBackTo the one that a rollback would leave the app on, if it can make one.
	Previous    string `json:"previous,omitempty"`
	RollsBackTo string `json:"rolls_back_to,omitempty"`
	// RollsBackFrom is the build that this rollback would withdraw. It equals RollsBackTo if only a change of variables would go.
	RollsBackFrom string `json:"rolls_back_from,omitempty"`
	// Problem is rollout-halted, or build-failed if the rollout has gone on past failed hosts. Halt is the failure that has halted it.
	Problem string     `json:"problem,omitempty"`
	Halt    *BookEntry `json:"halt,omitempty"`
	// Advice is set while a failed rollout needs an operator.
	Advice *Advice `json:"advice,omitempty"`
	// Holds lists up to 100 of the hosts that are under a rollout hold, and HoldCount counts them all.
	Holds     []Hold  `json:"holds,omitempty"`
	HoldCount int     `json:"hold_count,omitempty"`
	Hosts     int     `json:"hosts"`
	Builds    []Build `json:"builds"`
	// Variables counts those that the app gives its hosts.
	Variables int `json:"variables,omitempty"`
	// Rollout is the latest. An app that has only variables so far has none.
	Rollout *Rollout `json:"rollout,omitempty"`
	// Beta is the latest, if there has been one.
	Beta      *Beta       `json:"beta,omitempty"`
	Book      []BookEntry `json:"failure_book"`
	CreatedAt time.Time   `json:"created_at"`
}

// AppList is every app, in name order.
type AppList struct {
	Apps []App `json:"apps"`
}

// Build is an immutable, content-addressed folder, perhaps with a container image.
type Build struct {
	ID    string `json:"id"`
	App   string `json:"app"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
	Label string `json:"label,omitempty"`
	// DeployedAt is the time of its first deploy. The first release kept none.
	DeployedAt *time.Time `json:"deployed_at,omitempty"`
	// Image is the reference that the deploy gave, and Digest the image that this stood for.
	Image  string `json:"image,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// BuildTarget says which builds the cluster takes.
type BuildTarget struct {
	// ByFile is false while a member reads only archives.
	ByFile bool `json:"by_file"`
	// Architecture is that of the workers, as Go spells it. It is given only for an image.
	Architecture string `json:"architecture,omitempty"`
	MaxBytes     int64  `json:"max_bytes"`
	MaxFiles     int    `json:"max_files"`
}

// MissingContents lists the SHA-256, in hex, of each content that an upload must have.
type MissingContents struct {
	Hashes []string `json:"hashes"`
}

// Erasure says that a build has left every store, and every node that is up.
type Erasure struct {
	Build string `json:"build"`
	App   string `json:"app"`
	// NodesDown remove their copies after they return.
	NodesDown []string `json:"nodes_down"`
}

// MaxLabel is the most characters that a build's label has.
const MaxLabel = 200

// Deploy asks for an uploaded build to be rolled out.
type Deploy struct {
	// Build is an id, or the start of the id of one of the app's builds.
	Build string `json:"build"`
	// Label replaces the build's label, unless it is empty.
	Label string `json:"label,omitempty"`
	// Host is tried first, and is created if it does not exist.
	Host string `json:"host,omitempty"`
}
