package wire

import "time"

// App is a name with builds.
type App struct {
	Name    string `json:"name"` // without the account when that is "default"
	Account string `json:"account"`
	// Build is empty until a deploy has succeeded.
	Build string `json:"build"`
	// Previous is the build that a rollback goes to.
	Previous string   `json:"previous,omitempty"`
	Hosts    int      `json:"hosts"`
	Builds   []Build  `json:"builds"`
	Rollout  *Rollout `json:"rollout,omitempty"`
	// Beta is the latest, if there has been one.
	Beta      *Beta       `json:"beta,omitempty"`
	Book      []BookEntry `json:"failure_book"`
	CreatedAt time.Time   `json:"created_at"`
}

// AppList is every app, in name order.
type AppList struct {
	Apps []App `json:"apps"`
}

// Build is an immutable, content-addressed folder.
type Build struct {
	ID    string `json:"id"`
	App   string `json:"app"`
	Files int    `json:"files"`
	Bytes int64  `json:"bytes"`
}

// Deploy asks for an uploaded build to be rolled out.
type Deploy struct {
	Build string `json:"build"`
	// Host is tried first, and is created if it does not exist.
	Host string `json:"host,omitempty"`
}
