package build

import (
	"math"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// Limits bounds one build, with its image. For Open, a zero field takes its default.
type Limits struct {
	Bytes int64
	Files int // folders count too
	// Config is the size of torpor.toml, up to config.MaxSize.
	Config int64
}

var (
	// DefaultLimits is well above real use.
	DefaultLimits = Limits{Bytes: 4 << 30, Files: 200_000, Config: 256 << 10}
	// NoLimits is for a manifest that a node has accepted before.
	NoLimits = Limits{Bytes: math.MaxInt64, Files: math.MaxInt32, Config: math.MaxInt64}
)

// TooMany refuses a build of more than l.Files entries.
func (l Limits) TooMany() error {
	return fault.New(fault.TooLarge, "the build has more than %d files and folders; remove some, or raise the node's --max-build-files", l.Files)
}

// TooBig refuses a build of more than l.Bytes.
func (l Limits) TooBig() error {
	return fault.New(fault.TooLarge, "the build is larger than %s; make it smaller, or raise the node's --max-build-size", humanize.IBytes(uint64(l.Bytes)))
}

func (l Limits) configTooLarge() error {
	return fault.New(fault.TooLarge, "%s is larger than %s; make it smaller, or raise the node's --max-config-size", config.FileName, humanize.IBytes(uint64(l.Config)))
}

// checkConfig follows symlinks to the file that torpor.toml is.
func (l Limits) checkConfig(files Listing) error {
	if name, _ := files.resolve(config.FileName); files[name].Size > l.Config {
		return l.configTooLarge()
	}
	return nil
}
