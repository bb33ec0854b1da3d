package state

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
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
	if app.Build == "" {
		return fault.New(fault.Conflict, "%s has no build yet, because no deploy of it has succeeded", names.ShortApp(app.Name))
	}
	return cmd.claimName(tx)
}

func (cmd CreateHost) claimName(tx *txn) error {
	if c, taken := tx.Claim(cmd.Host.Name); taken {
		return cmd.clash(c)
	}
	node, err := tx.place(cmd.Region, cmd.Node)
	if err != nil {
		return err
	}
	if cmd.Source.Epoch > 0 {
		if reserved, ok := tx.remains.get(cmd.Host.Incarnation); !ok || !tx.now.Before(reserved.Until) || reserved.Region != node.Region {
			return fault.New(fault.Stale, "the data uploaded for %s has expired or is in another region; try again", cmd.Host.Name)
		}
		tx.remains.remove(cmd.Host.Incarnation)
	}
	tx.putClaim(&claim.Claim{
		Name: cmd.Host.Name, App: cmd.App, Incarnation: cmd.Host.Incarnation,
		Serial: tx.nextSerial(), Version: 1, Region: node.Region, Holder: node.Holder(),
		Source: cmd.Source, Attempt: cmd.Source.Epoch, CreateKey: cmd.Key, CreatedAt: tx.now,
	})
	tx.changes.Hosts = append(tx.changes.Hosts, cmd.Host.Name)
	return nil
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

// SetStopped makes a host refuse wakes, or accept them again.
type SetStopped struct {
	Host    HostRef
	Stopped bool
}

func (cmd SetStopped) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.SetStopped(cmd.Stopped) })
}

// MarkGood notes that a build passed its probe on a host.
type MarkGood struct {
	Host  HostRef
	By    claim.Holder
	Build string
}

func (cmd MarkGood) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.MarkGood(cmd.By, cmd.Build) })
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

// BeginDelete starts to delete one life of a hostname.
type BeginDelete struct {
	Host     HostRef
	ID       string
	Purge    bool
	IfUnused bool
}

func (cmd BeginDelete) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		return c.BeginDelete(cmd.ID, cmd.Purge, cmd.IfUnused)
	})
}

// Park moves a delete on to its clean-up.
type Park struct {
	Host HostRef
	Stop claim.Stop
}

// ParkWith makes the command from the evidence that justifies it.
func ParkWith(name string, evidence lifecycle.Evidence) Park {
	return Park{Host: HostRef{Name: name, Incarnation: evidence.Incarnation()}, Stop: evidence.Stop()}
}

func (cmd Park) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.Park(cmd.Stop) })
}

// DutyDone notes that a node has cleaned up after a parked host.
type DutyDone struct {
	Host HostRef
	ID   string
	Node string
}

func (cmd DutyDone) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.DutyDone(cmd.ID, cmd.Node) })
}
