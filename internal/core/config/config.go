// Package config reads torpor.toml.
package config

import (
	"time"
)

// FileName is the name of the configuration file at the root of a build.
const FileName = "torpor.toml"

// DefaultRetention is how long old points are kept unless [data] says otherwise.
const DefaultRetention = 7 * 24 * time.Hour

// DefaultIdle is how long a host is left alone before it stops. One that hibernates does that after DefaultIdle instead, and stops after HibernatedIdle.
const (
	DefaultIdle    = 5 * time.Minute
	HibernatedIdle = 24 * time.Hour
)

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
	// Hibernate is zero unless the file has asked for something. The node then decides, by how long the app takes to start.
	Hibernate time.Duration
	// HibernateStreams is set if streams that carry only heartbeats keep no host awake.
	HibernateStreams bool
	// Port is the app's fixed port. With zero, the node chooses one.
	Port int
	// StopSignal is a signal's name, like "SIGQUIT". Empty is SIGTERM.
	StopSignal string
	Network    Network
	Image      Image
	// HealthContains is a text that the probe's answer must have.
	HealthContains string
	// ReadyDelay is how long a start waits after the app first passes its probe.
	ReadyDelay time.Duration
	// Static has the longest prefix first.
	Static []Static
	Edge   Edge
	Pages  Pages
	// CustomerEnv bounds the variables that a token which may not deploy gives to a host.
	CustomerEnv CustomerEnv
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
	// Paths are further saved folders, and Scratch writable ones that start afresh. Each is a clean path: absolute, or in the build.
	Paths, Scratch []string
}

// Limits is the [limits] table.
type Limits struct {
	Memory int64 // bytes; zero: no limit
	CPU    int64 // thousandths of a core; zero: an even share
	Disk   int64 // bytes; zero: no limit
	// Processes counts threads too. Zero is DefaultProcesses.
	Processes int
	// OpenFiles is for each process. Zero is DefaultOpenFiles.
	OpenFiles int
}

// The limits of a host that sets none.
const (
	DefaultProcesses = 2048
	DefaultOpenFiles = 65536
)

// Network is the [network] table.
type Network struct {
	// Shared gives the host the machine's network in place of its own.
	Shared bool
	// LocalPorts are the machine's loopback ports that the host may reach.
	LocalPorts []int
}

// Image is the container image in which an app runs. The file gives Ref, and the image itself the rest.
type Image struct {
	// Ref is empty for an app that runs on the machine's own files.
	Ref    string
	Digest string
	// Architecture is spelled as GOARCH is.
	Architecture string
	// Command is the entrypoint with its arguments. It runs, as it is, unless Config.Run is set.
	Command []string
	// Env has NAME=value pairs.
	Env     []string
	WorkDir string
	// UID, GID, Groups and Home are those of the image's user. Each id is below ImageIDs.
	UID, GID int
	Groups   []int
	Home     string
	// Volumes are clean absolute paths.
	Volumes []string
}

// ImageIDs is how many user and group ids an image has.
const ImageIDs = 1 << 16

// HasImage reports whether the app runs in a container image.
func (c Config) HasImage() bool { return c.Image.Ref != "" }

// Rollout is the [rollout] table.
type Rollout struct {
	Swap        Swap
	Settle      time.Duration
	Concurrency int
	// Tolerate is how many hosts other than the canary may fail before the rollout halts.
	Tolerate int
}

// Watchdog is the [watchdog] table.
type Watchdog struct {
	Interval time.Duration // zero: never
	Timeout  time.Duration
	Failures int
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
