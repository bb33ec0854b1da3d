package state

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// Want asks for a host to have a holder that can run it. It does nothing to a
// host whose holder stays, so any member may propose it.
type Want struct {
	Host HostRef
	ID   string
}

// Wanting reports whether Want has something to do for c, given a replacement.
func (s *State) Wanting(c *claim.Claim) bool {
	switch c.Transition.(type) {
	case claim.Moving, claim.Relocating, claim.Deleting, claim.Parking:
		return false
	}
	if _, lost := s.Loss(c); lost {
		return true
	}
	node, _ := s.Node(c.Holder.Node)
	return c.Transition == nil && node.Fence.Phase == "" && (node.Leaving || node.Draining)
}

func (cmd Want) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		if !tx.Wanting(&c) {
			return c, nil
		}
		if _, lost := tx.Loss(&c); lost {
			return tx.takeOver(c)
		}
		// The holder keeps running the host unless another node can take it.
		if _, err := tx.place(c.Region, c.Holder.Node); err != nil {
			return c, err
		}
		return c.BeginRelocation(cmd.ID)
	})
}

func (tx *txn) takeOver(c claim.Claim) (claim.Claim, error) {
	loss, _ := tx.Loss(&c)
	to, err := tx.successor(&c)
	if err != nil {
		return c, err
	}
	return c.TakeOver(loss, to.Holder())
}

// HandOver ends a relocation. If no replacement is left, the holder keeps the host.
type HandOver struct {
	Host HostRef
	Stop claim.Stop
}

func (cmd HandOver) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		to, none := tx.successor(&c)
		next, err := c.HandOver(cmd.Stop, to.Holder())
		if err == nil && none != nil {
			return c.AbandonMove(cmd.Stop.Fence.Owner, "")
		}
		return next, err
	})
}

// BeginMove starts to take a host to a node, or to the best node of a region.
// A host that is there already stays.
type BeginMove struct {
	Host         HostRef
	ID           string
	Region, Node string
}

func (cmd BeginMove) apply(tx *txn) error {
	if cmd.Node == "" && cmd.Region == "" {
		return fault.New(fault.Invalid, "say where %s should go: to a node, or to a region", cmd.Host.Name)
	}
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		loss, lost := tx.Loss(&c)
		there := cmd.Node == c.Holder.Node && !lost || cmd.Node == "" && cmd.Region == c.Region
		if c.TransitionFence().Owner == cmd.ID || there && c.Transition == nil {
			return c, nil
		}
		to, err := tx.Choose(cmd.Region, cmd.Node)
		switch {
		case err != nil:
			return c, err
		case lost && to.Region == c.Region:
			c.GivenUp = ""
			return c.TakeOver(loss, to.Holder())
		case lost:
			// Only a node of its own region can give its data to another.
			c, err = tx.takeOver(c)
			if err != nil {
				return c, fault.New(fault.Unavailable, "%s cannot leave region %s until a worker is up there: %w", c.Name, c.Region, err)
			}
		}
		return c.BeginMove(cmd.ID, to.Holder(), to.Region)
	})
}

// Cut closes admission on a move's source, once its target is ready.
type Cut struct {
	Host  HostRef
	ID    string
	Probe bool
}

func (cmd Cut) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.Cut(cmd.ID, cmd.Probe) })
}

// Flip takes a moving host from its source.
type Flip struct {
	Host HostRef
	Stop claim.Stop
}

func (cmd Flip) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) { return c.Flip(cmd.Stop) })
}

// Install notes the base that a move's target has uploaded.
type Install struct {
	Host HostRef
	ID   string
	By   claim.Holder
	Base claim.Position
}

func (cmd Install) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) { return c.Installed(cmd.ID, cmd.By, cmd.Base) })
}

// CommitMove ends a move in favour of its target.
type CommitMove struct {
	Host HostRef
	ID   string
	By   claim.Holder
	Base claim.Position
}

func (cmd CommitMove) apply(tx *txn) error {
	return tx.act(cmd.Host, cmd.By, func(c claim.Claim) (claim.Claim, error) { return c.CommitMove(cmd.ID, cmd.By, cmd.Base) })
}

// AbandonMove ends a move or a relocation in favour of its source. If the source is
// lost, another node of the source's region takes the host.
type AbandonMove struct {
	Host HostRef
	ID   string
	Why  string
}

func (cmd AbandonMove) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (claim.Claim, error) {
		c, err := c.AbandonMove(cmd.ID, cmd.Why)
		if err == nil {
			c, _ = tx.takeOver(c) // it fails for a holder that stands
		}
		return c, err
	})
}
