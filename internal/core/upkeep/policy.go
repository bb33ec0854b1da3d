// Package upkeep decides when the watchdog and planned maintenance may touch a host.
package upkeep

import (
	"slices"
	"time"

	"torpor/internal/core/calendar"
	"torpor/internal/core/fault"
)

// The incidents of the watchdog: a failing probe, and a host that runs something else than it should.
const (
	Health = "health"
	Drift  = "drift"
)

// The jobs of maintenance: one that an operator asked for, a periodic restart, and the update of a long sleeper.
const (
	ByHand   = "by-hand"
	Periodic = "periodic"
	Update   = "update"
)

// Mode says when the watchdog may act on a kind of incident.
type Mode string

// The modes.
const (
	On       Mode = "on"
	InWindow Mode = "window"
	Off      Mode = "off"
)

// Policy is the cluster's settings for the watchdog and for maintenance jobs.
type Policy struct {
	// Enabled is the switch for maintenance jobs. The watchdog has its modes.
	Enabled bool
	// With no windows, any time will do.
	Windows       []Window
	Zone          string
	Health, Drift Mode
	// Updates wakes a sleeper whose build has been out of date for UpdateAfter.
	Updates     bool
	UpdateAfter time.Duration
	// RestartAfter is how long a host may stay awake without a restart. Zero is for ever.
	RestartAfter time.Duration
	// Concurrency bounds the jobs that run at once.
	Concurrency int
	// Budget is how often within BudgetPeriod the watchdog may restart one host.
	Budget       int
	BudgetPeriod time.Duration
}

// Default lets the watchdog act at any time, and starts no job by itself.
var Default = Policy{
	Enabled: true, Zone: "UTC", Health: On, Drift: On, UpdateAfter: 24 * time.Hour, Concurrency: 4, Budget: 3, BudgetPeriod: time.Hour,
}

const maxWindows, maxBudget = 50, 100

// Check says what is wrong with a policy, if anything is.
func (p Policy) Check() error {
	if _, err := calendar.Zone(p.Zone); err != nil {
		return fault.New(fault.Invalid, "%w", err)
	}
	for _, mode := range []Mode{p.Health, p.Drift} {
		if mode != On && mode != InWindow && mode != Off {
			return fault.New(fault.Invalid, "the policy for health and for drift is on, window or off, not %.40q", mode)
		}
	}
	switch {
	case len(p.Windows) > maxWindows:
		return fault.New(fault.Invalid, "there may be at most %d windows", maxWindows)
	case p.Concurrency < 1:
		return fault.New(fault.Invalid, "the concurrency must be at least 1")
	case p.Budget < 0 || p.Budget > maxBudget:
		return fault.New(fault.Invalid, "the restart budget must be from 0 to %d", maxBudget)
	case p.BudgetPeriod <= 0:
		return fault.New(fault.Invalid, "the period of the restart budget must be above zero")
	}
	return nil
}

// Veto is why policy keeps work back. The zero value keeps nothing back.
type Veto struct {
	Why string
	// Clears is set if only the next window is needed.
	Clears bool
}

var outsideWindow = Veto{Why: "it is outside the maintenance window", Clears: true}

// OfIncident says whether the watchdog must wait with a kind of incident. open is set inside a window.
func (p Policy) OfIncident(kind string, open bool) Veto {
	mode := p.Health
	if kind == Drift {
		mode = p.Drift
	}
	switch {
	case mode == Off:
		return Veto{Why: "the policy for " + kind + " incidents is off"}
	case mode == InWindow && !open:
		return outsideWindow
	}
	return Veto{}
}

// OfJob says whether a kind of maintenance job must wait.
func (p Policy) OfJob(kind string, open bool) Veto {
	switch {
	case !p.Enabled:
		return Veto{Why: "maintenance is off"}
	case kind == Update && !p.Updates:
		return Veto{Why: "automatic updates are off"}
	case !open:
		return outsideWindow
	}
	return Veto{}
}

// Spent returns those of a host's restarts that still count against its budget.
func (p Policy) Spent(restarts []time.Time, now time.Time) []time.Time {
	return slices.DeleteFunc(slices.Clone(restarts), func(at time.Time) bool { return now.Sub(at) >= p.BudgetPeriod })
}
