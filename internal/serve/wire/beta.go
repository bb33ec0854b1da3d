package wire

import "time"

// The states of a beta.
const (
	BetaRunning   = "running"
	BetaReady     = "ready-to-promote"
	BetaFailed    = "failed"
	BetaPromoted  = "promoted"
	BetaCancelled = "cancelled"
)

// NewBeta asks to try an uploaded build on some hosts.
type NewBeta struct {
	Build string   `json:"build"`
	Hosts []string `json:"hosts"`
	// Soak is a time such as "1h". Test is a shell command that must then pass on each host.
	Soak string `json:"soak,omitempty"`
	Test string `json:"test,omitempty"`
}

// Beta is an app's most recent trial of a build on chosen hosts.
type Beta struct {
	ID    string `json:"id"`
	App   string `json:"app"`
	Build string `json:"build"`
	// State is running, ready-to-promote, failed, promoted or cancelled.
	State  string     `json:"state"`
	Paused bool       `json:"paused"`
	Plan   BetaPlan   `json:"plan"`
	Hosts  []BetaHost `json:"hosts"`
	// Host, Reason and Message say where and why the beta failed. Message may span lines, and ends with the last output.
	Host      string    `json:"host,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Message   string    `json:"message,omitempty"`
	StartedAt time.Time `json:"started_at"`
}

// BetaPlan is what must pass before a beta may be promoted.
type BetaPlan struct {
	// State is absent, active, paused, passed, failed or cancelled.
	State       string  `json:"state"`
	SoakSeconds float64 `json:"soak_seconds"`
	// SoakEnds is set while the soak, and then the test, is under way.
	SoakEnds *time.Time `json:"soak_ends,omitempty"`
	Test     string     `json:"test,omitempty"`
}

// BetaHost is one host of a beta.
type BetaHost struct {
	Name string `json:"name"`
	// State is awaiting-empty, restarting, awaiting-health, serving or left.
	State     string `json:"state"`
	Operation string `json:"operation"`
	// Held is set if the host has the data of the beta's build, which has failed there or is withdrawn.
	Held bool `json:"held"`
}

// CancelBeta says what to do with hosts whose schema the beta's build has changed.
type CancelBeta struct {
	// Data is with-data or keep-data. With neither, such hosts stay on that build.
	Data string `json:"data,omitempty"`
}
