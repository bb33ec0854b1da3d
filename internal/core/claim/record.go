package claim

import (
	"reflect"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/config"
)

// Record is the part of a claim that is kept in the store, and so outlives the
// cluster. Each field has the name and the meaning that it has in Claim. A
// change to any field has the record written again, unless Outdates exempts it.
type Record struct {
	Name, App, Incarnation string
	Aliases                []string
	Serial                 uint64
	CreateKey              string
	CreatedAt              time.Time
	Region                 string
	// Good is the build that the host's data belongs to, even if that build has not passed.
	Good, Pin buildid.ID
	Hold      RolloutHold
	Env       []Variable
	Labels    Labels
	Settings  *config.Settings
	Source    Position
	Stopped   bool
	Fence     Fence
	Version   uint64
}

// Record returns what the store keeps of the claim.
func (c Claim) Record() Record {
	return Record{
		Name: c.Name, App: c.App, Incarnation: c.Incarnation, Aliases: nilIfEmpty(c.Aliases),
		Serial: c.Serial, CreateKey: c.CreateKey, CreatedAt: c.CreatedAt,
		Region: c.Region,
		Good:   c.Base(), Pin: c.Pin, Hold: c.Hold,
		Env:    nilIfEmpty(c.Env),
		Labels: nilIfEmpty(c.Labels), Settings: c.Settings,
		Source:  c.Source,
		Stopped: c.Stopped, Fence: c.Fence,
		Version: c.Version,
	}
}

// Claim returns the record in its stored form, which is the claim that a recovery starts from.
func (r Record) Claim() *Claim {
	return &Claim{
		Identity: Identity{
			Name: r.Name, App: r.App, Incarnation: r.Incarnation, Aliases: r.Aliases,
			Serial: r.Serial, CreateKey: r.CreateKey, CreatedAt: r.CreatedAt,
		},
		Placement: Placement{Region: r.Region},
		Builds:    Builds{Good: r.Good, Pin: r.Pin, Hold: r.Hold},
		// A recovered host starts with its variables, and does not try them first.
		Variables: Variables{Env: r.Env, GoodEnv: r.Env},
		Terms:     Terms{Labels: r.Labels, Settings: r.Settings},
		// The first request does not rewrite the record, so any host may have served one.
		Data:    Data{Used: true, Source: r.Source},
		Control: Control{Stopped: r.Stopped, Fence: r.Fence},
		Version: r.Version,
	}
}

// Outdates reports whether r differs enough from an earlier record that it must be written.
func (r Record) Outdates(earlier Record) bool {
	// A recovery reads the newest epoch from the store itself, and the version only orders records.
	earlier.Source, earlier.Version = r.Source, r.Version
	if earlier.Good.IsZero() {
		// A host with no build on record is recovered with its app's.
		earlier.Good = r.Good
	}
	return !reflect.DeepEqual(r, earlier)
}

// RewriteRecord adds the duty to write the host's record again.
func (c Claim) RewriteRecord() Claim { return c.owe(Duty{Kind: WriteRecord, Region: c.Region}) }

// nilIfEmpty gives an empty list one form, so that reflect.DeepEqual finds two of them equal.
func nilIfEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}
