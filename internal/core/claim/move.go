package claim

import "torpor/internal/core/fault"

// Phase is how far a move has come.
type Phase string

// The source serves while the target gets ready, and is then cut off. With the
// flip the target becomes the executor, but clients reach it only after the commit.
const (
	Staging    Phase = "staging"
	Cutting    Phase = "cutting"
	Installing Phase = "installing"
	Probing    Phase = "probing"
)

// Moving takes a host from its holder to a node that an operator chose.
type Moving struct {
	Tag
	Phase  Phase
	To     Holder
	Region string
	// Probe is set at the cut if the app ran, and so must pass its probe on the target.
	Probe bool
	// Attempt is the claim's at the flip. Any higher epoch is the target's.
	Attempt uint64
	// Base is the first point of the target's epoch, once that is uploaded.
	Base Position
}

// Kind names the transition.
func (m Moving) Kind() string {
	if m.flipped() {
		return "landing"
	}
	return "moving"
}

func (m Moving) flipped() bool { return m.Phase == Installing || m.Phase == Probing }

// Landing returns the claim's move once its target has taken over: while it is installing or probing.
func (c Claim) Landing() (Moving, bool) {
	move, ok := c.Transition.(Moving)
	return move, ok && move.flipped()
}

func (c Claim) movingAt(id string, phase Phase) (Moving, error) {
	move, err := at[Moving](c, id)
	if err == nil && move.Phase != phase {
		err = fault.New(fault.Stale, "the move of %s is %s, not %s", c.Name, move.Phase, phase)
	}
	return move, err
}

// BeginMove starts a move as the claim's transition.
func (c Claim) BeginMove(id string, to Holder, region string) (Claim, error) {
	if c.Transition != nil {
		return c, c.busy(fault.Conflict)
	}
	if region != c.Region && (c.Trial != nil || !c.BoundTo.IsZero() && c.Last != nil) {
		return c, fault.New(fault.Conflict, "%s has a build that has not passed, and would leave the point before it behind; see: torpor rollout status", c.Name)
	}
	c.Transition, c.GivenUp = Moving{Tag: c.nextTag(id), Phase: Staging, To: to, Region: region}, ""
	return c, nil
}

// Cut closes admission on the source.
func (c Claim) Cut(id string, probe bool) (Claim, error) {
	move, err := c.movingAt(id, Staging)
	if err != nil {
		return c, err
	}
	move.Phase, move.Probe = Cutting, probe
	c.Transition = move
	return c, nil
}

// Flip takes the host from a source that has given evidence. A sleeper whose
// data is in the target's store already has nothing to land, and is moved.
func (c Claim) Flip(stop Stop) (Claim, error) {
	move, err := c.movingAt(stop.Fence.Owner, Cutting)
	if err != nil {
		return c, err
	}
	c, err = c.stoppedBy(stop)
	if err != nil {
		return c, err
	}
	move.Attempt = c.Attempt
	if !move.Probe && (move.Region == c.Region || c.Source.Epoch == 0) {
		return c.arrive(move), nil
	}
	move.Phase = Installing
	c.Transition = move
	return c, nil
}

// Installed notes the base that the target has uploaded. A second try replaces the first.
func (c Claim) Installed(id string, by Holder, base Position) (Claim, error) {
	move, landing := c.Landing()
	if !landing || move.ID != id || base.Epoch != c.Attempt || base.Epoch <= move.Attempt {
		return c, fault.New(fault.Stale, "%s is not landing in epoch %d under transition %s", c.Name, base.Epoch, id)
	}
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	move.Phase, move.Base = Probing, base
	c.Transition = move
	return c, nil
}

// CommitMove makes the target the holder and its epoch the source, and lists the clean-up.
func (c Claim) CommitMove(id string, by Holder, base Position) (Claim, error) {
	move, err := c.movingAt(id, Probing)
	if err != nil {
		return c, err
	}
	if err := c.heldBy(by); err != nil {
		return c, err
	}
	if base != move.Base || base.Epoch != c.Attempt {
		return c, fault.New(fault.Stale, "%s is landing in epoch %d, not %d", c.Name, c.Attempt, base.Epoch)
	}
	move.Attempt = base.Epoch - 1
	c = c.arrive(move)
	c.Source = base
	return c, nil
}

func (c Claim) arrive(move Moving) Claim {
	c = c.leftBy(c.Holder.Node, move.Attempt)
	if move.Region != c.Region {
		c = c.owe(Duty{Kind: Clear, Region: c.Region, First: 1, Last: move.Attempt})
		if c.Last != nil {
			// The point to roll back to stays behind, and is erased.
			c.Last = &Trial{Build: c.Last.Build, From: c.Last.From, Opened: c.Last.Opened, At: c.Last.At}
		}
	}
	c.Holder, c.Region, c.Transition = move.To, move.Region, nil
	return c
}

// AbandonMove cancels a move or a relocation, or rolls a landing back. The
// holder has kept the claim and its data throughout.
func (c Claim) AbandonMove(id, why string) (Claim, error) {
	if _, err := at[Relocating](c, id); err == nil {
		c.Transition = nil
		return c, nil
	}
	move, err := at[Moving](c, id)
	if err != nil {
		return c, err
	}
	if move.flipped() && c.Attempt > move.Attempt {
		c = c.leftBy(move.To.Node, c.Attempt)
		leftovers := Duty{Kind: Clear, Region: move.Region, First: 1, Last: c.Attempt}
		if move.Region == c.Region {
			// The host's next clean-up erases the epochs of earlier tries.
			leftovers.First = c.Attempt
		}
		c = c.owe(leftovers)
		c.AttemptID = ""
	} else if move.flipped() {
		c = c.visit(move.To.Node)
	}
	c.Transition, c.GivenUp = nil, why
	return c, nil
}
