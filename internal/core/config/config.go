// Package config reads torpor.toml.
package config

import (
	"time"

	"torpor/internal/core/calendar"
)

// FileName is the name of the configuration file at the root of a build.
const FileName = "torpor.toml"

// DefaultRetention is how long old points are kept unless [data] says otherwise.
const DefaultRetention = 7 * 24 * time.Hour

// Listen says how an app receives connections.
type Listen string

// The listen modes.
const (
	ListenTCP     Listen = "tcp"
	ListenUnix    Listen = "unix"
	ListenInherit Listen = "inherit"
)

// Durability says whether responses wait for the store.
type Durability string

// The durability modes.
const (
	Sync  Durability = "sync"
	Async Durability = "async"
)

// Swap says how an awake host changes builds.
type Swap string

// The swap modes.
const (
	SwapHold    Swap = "hold"
	SwapOverlap Swap = "overlap"
)

// Config is a checked torpor.toml with its defaults filled in.
type Config struct {
	Name         string // "account/app"
	Run          []string
	Health       string // empty: any answer below 500 on "/"
	Listen       Listen
	Idle         time.Duration // zero: always on
	Freeze       time.Duration // zero: never
	StartTimeout time.Duration
	StopTimeout  time.Duration
	Durability   Durability
	Sidecar      []string
	Init         []string
	Migrate      []string
	QuietPaths   []string
	Env          map[string]string
	Data         Data
	Limits       Limits
	Rollout      Rollout
	Watchdog     Watchdog
	Schedules    []Schedule
}

// Data is the [data] table.
type Data struct {
	Exclude []string
	// Untouched matches files that are not read as SQLite.
	Untouched []string
	Retention time.Duration
	// Trailing matches files that answers need not wait for.
	Trailing []string
	Standby  Standby
}

// Limits is the [limits] table.
type Limits struct {
	Memory int64 // bytes; zero: no limit
}

// Rollout is the [rollout] table.
type Rollout struct {
	Swap        Swap
	Settle      time.Duration
	Concurrency int
}

// Watchdog is the [watchdog] table.
type Watchdog struct {
	Interval time.Duration // zero: never
	Timeout  time.Duration
	Failures int
}

// Schedule is one [[schedule]] table.
type Schedule struct {
	Cron string
	Zone string // empty: UTC
	Path string
}

// Times returns when the schedule fires.
func (s Schedule) Times() (calendar.Cron, error) {
	zone, err := calendar.Zone(s.Zone)
	if err != nil {
		return calendar.Cron{}, err
	}
	return calendar.ParseCron(s.Cron, zone)
}

// AlwaysOn reports whether the app's hosts never sleep for idleness.
func (c Config) AlwaysOn() bool { return c.Idle == 0 }

// Standby says whether a second node keeps a copy of a host's data.
type Standby string

// With the zero value, a large host that is in use has a standby.
const (
	StandbyAlways Standby = "always"
	StandbyNever  Standby = "never"
)
