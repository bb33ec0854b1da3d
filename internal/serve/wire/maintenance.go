package wire

import "time"

// Maintenance is the cluster's policy for the watchdog and for planned work. Durations are written as text, such as "1h".
type Maintenance struct {
	Enabled bool `json:"enabled"`
	// With no windows, any time will do.
	Windows  []string `json:"windows"`
	Timezone string   `json:"timezone"`
	// Health and Drift are on, window or off.
	Health      string `json:"health"`
	Drift       string `json:"drift"`
	Updates     bool   `json:"updates"`
	UpdateAfter string `json:"update_after"`
	// RestartAfter may be "never".
	RestartAfter  string `json:"restart_after"`
	Concurrency   int    `json:"concurrency"`
	RestartBudget int    `json:"restart_budget"`
	BudgetPeriod  string `json:"budget_period"`

	// Open is set inside a window, or with none. Opens and Closes are those of the present window, or the next.
	Open   bool       `json:"open"`
	Opens  *time.Time `json:"opens,omitempty"`
	Closes *time.Time `json:"closes,omitempty"`
}

// MaintenanceChange changes only the fields of Maintenance that are set.
type MaintenanceChange struct {
	Enabled       *bool     `json:"enabled,omitempty"`
	Windows       *[]string `json:"windows,omitempty"`
	Timezone      string    `json:"timezone,omitempty"`
	Health        string    `json:"health,omitempty"`
	Drift         string    `json:"drift,omitempty"`
	Updates       *bool     `json:"updates,omitempty"`
	UpdateAfter   string    `json:"update_after,omitempty"`
	RestartAfter  string    `json:"restart_after,omitempty"`
	Concurrency   *int      `json:"concurrency,omitempty"`
	RestartBudget *int      `json:"restart_budget,omitempty"`
	BudgetPeriod  string    `json:"budget_period,omitempty"`
}

// MaintenanceRun asks for jobs on some hosts, on an app's, or on all.
type MaintenanceRun struct {
	// Job is restart, for hosts that are awake, or update, for those that have a build to try.
	Job   string   `json:"job"`
	Hosts []string `json:"hosts,omitempty"`
	App   string   `json:"app,omitempty"`
	All   bool     `json:"all,omitempty"`
}

// MaintenanceJobs is what a run has queued. Left counts the hosts that were too many for one run.
type MaintenanceJobs struct {
	Operations []Operation `json:"operations"`
	Left       int         `json:"left"`
}
