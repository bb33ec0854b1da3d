package claim

import (
	"cmp"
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
	// Unless the host is bound, Good is the build that its data belongs to, even if that build has not passed.
	Good, BoundTo, Pin buildid.ID
	// Transition is kept only if it takes the data to or from a build.
	Transition Transition
	Hold       RolloutHold
	Env        []Variable
	Labels     Labels
	Settings   *config.Settings
	Source     Position
	Stopped    bool
	Fence      Fence
	Version    uint64
}

// Record returns what the store keeps of the claim.
func (c Claim) Record() Record {
	good, boundTo := c.Good, c.BoundTo
	if c.Trial.Admitted() {
		good, boundTo = c.Trial.Build, buildid.ID{}
	}
	return Record{
		Name: c.Name, App: c.App, Incarnation: c.Incarnation, Aliases: nilIfEmpty(c.Aliases),
		Serial: c.Serial, CreateKey: c.CreateKey, CreatedAt: c.CreatedAt,
		Region: c.Region,
		Good:   good, BoundTo: boundTo, Pin: c.Pin, Hold: c.Hold, Transition: c.changeOfBuild(),
		Env:    nilIfEmpty(c.Env),
		Labels: nilIfEmpty(c.Labels), Settings: c.Settings,
		Source:  c.Source,
		Stopped: c.Stopped, Fence: c.Fence,
		Version: c.Version,
	}
}

func (c Claim) changeOfBuild() Transition {
	switch t := c.Transition.(type) {
	case Swapping:
		return t
	case Restoring:
		if !t.Build.IsZero() && !t.Build.SameContent(c.Base()) {
			return t
		}
	}
	return nil
}

// Claim returns the record in its stored form, which is the claim that a recovery starts from.
func (r Record) Claim() *Claim {
	return &Claim{
		Identity: Identity{
			Name: r.Name, App: r.App, Incarnation: r.Incarnation, Aliases: r.Aliases,
			Serial: r.Serial, CreateKey: r.CreateKey, CreatedAt: r.CreatedAt,
		},
		Placement: Placement{Region: r.Region},
		Builds:    Builds{Good: r.Good, BoundTo: r.BoundTo, Pin: r.Pin, Hold: r.Hold},
		// A recovered host starts with its variables, and does not try them first.
		Variables: Variables{Env: r.Env, GoodEnv: r.Env},
		Terms:     Terms{Labels: r.Labels, Settings: r.Settings},
		// The first request does not rewrite the record, so any host may have served one.
		Data:    Data{Used: true, Source: r.Source},
		Control: Control{Stopped: r.Stopped, Fence: r.Fence},
		Version: r.Version, Transition: r.Transition,
	}
}

// Outdates reports whether r differs enough from an earlier record that it must be written.
func (r Record) Outdates(earlier Record) bool {
	// A recovery reads the newest epoch from the store itself, and the version only orders records.
	earlier.Source, earlier.Version = r.Source, r.Version
	// The store also shows whether a transition has changed the data.
	earlier.Transition = r.Transition
	// The first release compares only the build that the data belongs to, and all members must agree.
	earlier.Good, earlier.BoundTo = cmp.Or(earlier.BoundTo, earlier.Good), buildid.ID{}
	r.Good, r.BoundTo = cmp.Or(r.BoundTo, r.Good), buildid.ID{}
	if earlier.Good.IsZero() {
		// A host with no build on record is recovered with the one that its data names.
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
