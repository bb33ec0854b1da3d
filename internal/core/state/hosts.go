package state

import (
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
)

// CreateHost claims a hostname. Region and Node narrow the placement.
type CreateHost struct {
	Host   HostRef
	App    string
	Region string
	Node   string
	// Key makes a repeat of the call return the host that the first one made.
	Key string
	// Source, if set, is data that was uploaded for the host under a reservation.
	Source claim.Position
	// The rest is in force from the host's first moment.
	Env      []claim.Variable
	Aliases  []string
	Labels   claim.Labels
	Settings config.Settings
	// These are set only for a copy, and are as in claim.Builds.
	Good, BoundTo, Pin buildid.ID
	Hold               claim.RolloutHold
}

func (cmd CreateHost) apply(tx *txn) error {
	if name, used := tx.hostsByKey.get(cmd.Key); used {
		if c, _ := tx.Claim(name); c.Name != cmd.Host.Name || c.App != cmd.App {
			return fault.New(fault.Conflict, "that idempotency key was used to create a different host")
		}
		return nil
	}
	app, err := tx.App(cmd.App)
	if err != nil {
		return err
	}
	if app.Build.IsZero() {
		return fault.New(fault.Conflict, "%s has no build yet, because no deploy of it has succeeded", names.ShortApp(app.Name))
	}
	return cmd.claimName(tx)
}

func (cmd CreateHost) claimName(tx *txn) error {
	if c, taken := tx.Claim(cmd.Host.Name); taken {
		return cmd.clash(c)
	}
	if err := tx.notAnAlias(cmd.Host.Name); err != nil {
		return err
	}
	node, err := tx.Choose(cmd.Region, cmd.Node)
	if err != nil {
		return err
	}
	if cmd.Source.Epoch > 0 {
		if reserved, ok := tx.remains.get(cmd.Host.Incarnation); !ok || reserved.Deleted || !tx.now.Before(reserved.Until) || reserved.Region != node.Region {
			return fault.New(fault.Stale, "the data uploaded for %s has expired or is in another region; try again", cmd.Host.Name)
		}
		tx.remains.remove(cmd.Host.Incarnation)
	}
	c, err := cmd.furnish(tx, claim.Claim{
		Identity:   claim.Identity{Name: cmd.Host.Name, App: cmd.App, Incarnation: cmd.Host.Incarnation, Serial: tx.nextSerial(), CreateKey: cmd.Key, CreatedAt: tx.now},
		Placement:  claim.Placement{Region: node.Region, Holder: node.Holder()},
		Data:       claim.Data{Source: cmd.Source, Attempt: cmd.Source.Epoch},
		Version:    1,
		Transition: claim.Creating{Tag: claim.Tag{ID: cmd.Host.Incarnation, Since: 1}},
	})
	if err != nil {
		return err
	}
	return tx.add(&c)
}

// furnish gives a new claim its builds, variables, aliases, labels and settings.
func (cmd CreateHost) furnish(tx *txn, c claim.Claim) (_ claim.Claim, err error) {
	for _, id := range []buildid.ID{cmd.Good, cmd.BoundTo, cmd.Pin} {
		if build, known := tx.Build(id); !id.IsZero() && (!known || build.Config.Name != c.App) {
			return c, fault.New(fault.Stale, "the app of %s no longer has build %.12s; try again", c.Name, id)
		}
	}
	c.Builds = claim.Builds{Good: cmd.Good, BoundTo: cmd.BoundTo, Pin: cmd.Pin, Hold: cmd.Hold}
	// The first wake of a host that has a build commits nothing.
	c.Used = !c.Base().IsZero()
	c.Env, err = changeEnv(nil, cmd.Env, nil)
	if err != nil {
		return c, err
	}
	// The host has no earlier variables to go back to, so these are not tried as a change.
	c.GoodEnv = c.Env
	for _, alias := range cmd.Aliases {
		c, err = tx.withAlias(c, alias)
		if err != nil {
			return c, err
		}
	}
	c.Labels, err = c.Labels.Change(cmd.Labels, nil)
	return c.WithSettings(cmd.Settings), err
}

func (cmd CreateHost) clash(c *claim.Claim) error {
	switch {
	case c.Incarnation == cmd.Host.Incarnation:
		return nil
	case c.Leaving():
		return fault.New(fault.Taken, "%s is still being deleted", c.Name)
	}
	return fault.New(fault.Taken, "the host %s exists already", c.Name)
}

// CompleteCreate opens a host whose record is in the store.
type CompleteCreate struct{ Host HostRef }

func (cmd CompleteCreate) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.CompleteCreate(c.Incarnation) })
}

// CancelCreate gives up a create whose record could not be written.
type CancelCreate struct{ Host HostRef }

func (cmd CancelCreate) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		c, err := c.CancelCreate(c.Incarnation)
		c.Duties = nil
		return c, err
	})
}

// MarkGood notes that a host's first build passed its probe.
type MarkGood struct {
	Host     HostRef
	By       claim.Holder
	Build    buildid.ID
	Revision uint64
}

func (cmd MarkGood) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) {
		if build, known := tx.Build(cmd.Build); !known || build.Config.Name != c.App {
			return c, fault.New(fault.Stale, "the app of %s has no build %.12s", c.Name, cmd.Build)
		}
		return c.MarkGood(cmd.By, cmd.Build, cmd.Revision)
	})
}

// RaiseFence installs an operator's fence.
type RaiseFence struct {
	Host      HostRef
	Fence     claim.Fence
	Exclusive bool
}

func (cmd RaiseFence) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.Raise(cmd.Fence, cmd.Exclusive) })
}

// LiftFence removes an operator's fence.
type LiftFence struct {
	Host  HostRef
	Fence claim.Fence
}

func (cmd LiftFence) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.Lift(cmd.Fence) })
}

// Park moves a delete on to its clean-up, once the host's record is gone. If the
// holder is lost, Stop needs only the fence.
type Park struct {
	Host HostRef
	Stop claim.Stop
}

func (cmd Park) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		if loss, lost := tx.Loss(&c); lost {
			return c.ParkLost(cmd.Stop.Fence.Owner, loss)
		}
		return c.Park(cmd.Stop)
	})
}

// DutyDone notes that a node or a region has done what it owed a host.
type DutyDone struct {
	Host HostRef
	Duty claim.Duty
}

func (cmd DutyDone) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		return c.Without(func(d claim.Duty) bool { return d == cmd.Duty }), nil
	})
}
