package wire

import "time"

// App is a name with builds.
type App struct {
	Name    string `json:"name"` // without the account when that is "default"
	Account string `json:"account"`
	// Build is empty until a deploy has succeeded.
	Build     string    `json:"build"`
	Hosts     int       `json:"hosts"`
	Builds    []Build   `json:"builds"`
	Rollout   *Rollout  `json:"rollout,omitempty"`
	CreatedAt time.Time `json:"created_at"`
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

// Rollout is an app's most recent deploy.
type Rollout struct {
	ID    string `json:"id"`
	App   string `json:"app"`
	Build string `json:"build"`
	// State is trying (on one host), swapping (the other awake hosts), done or failed.
	State string `json:"state"`
	// Swapped counts the hosts on which the build has passed its probe.
	Swapped int `json:"swapped"`
	// NewHost is the incarnation of the host that this deploy created, if any.
	NewHost string `json:"new_host,omitempty"`
	// Host, Reason and Message say where and why a rollout failed. Message may
	// span lines, and ends with the app's last output.
	Host      string    `json:"host,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Message   string    `json:"message,omitempty"`
	StartedAt time.Time `json:"started_at"`
	// Warnings name settings that this node cannot honour.
	Warnings []string `json:"warnings,omitempty"`
}
