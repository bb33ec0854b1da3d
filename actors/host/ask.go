package host

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/launch"
)

// ask waits until the host reaches the goal, or cannot.
func (d *Directory) ask(ctx context.Context, c *claim.Claim, asked request) error {
	_, err := d.askCell(ctx, d.hold(state.RefOf(c), c.App), asked)
	return err
}

// request is a goal, with the work to do if it is a chore.
type request struct {
	lifecycle.Asked
	chore launch.Chore
	// operation is the one in the queue that asks, if any.
	operation uint64
	// ifEmpty refuses a swap while a request or a stream is in flight.
	ifEmpty bool
}

func goal(g lifecycle.Goal) request { return request{Asked: lifecycle.Asked{Goal: g}} }

// Tell gives the host a goal, and reports only a refusal that comes at once.
func (d *Directory) Tell(ctx context.Context, c *claim.Claim, asked lifecycle.Asked) error {
	return d.tell(ctx, c, request{Asked: asked})
}

func (d *Directory) tell(ctx context.Context, c *claim.Claim, asked request) error {
	active := d.hold(state.RefOf(c), c.App)
	defer d.release(active)
	_, answer := d.send(active, asked)
	if _, err := d.inspect(ctx, active); err != nil {
		return err
	}
	select {
	case got := <-answer:
		return got.Err
	default:
		return nil
	}
}

func (d *Directory) send(c *cell, asked request) (lifecycle.AskID, <-chan lifecycle.Answer) {
	asked.ID = lifecycle.AskID(d.lastAsk.Add(1))
	answer := make(chan lifecycle.Answer, 1)
	c.actor.Send(ask{asked: asked, answer: answer})
	return asked.ID, answer
}

// askCell releases c when it returns.
func (d *Directory) askCell(ctx context.Context, c *cell, asked request) (lifecycle.Evidence, error) {
	defer d.release(c)
	id, answer := d.send(c, asked)
	select {
	case got := <-answer:
		return got.Evidence, got.Err
	case <-ctx.Done():
	}
	err := fault.New(fault.Timeout, "the wait for %s ran out, and what was begun goes on; see: torpor host show %[1]s", c.ref.Name)
	if asked.Goal == lifecycle.Chore {
		err = fault.New(fault.Timeout, "the wait for %s ran out, so the work on it is cancelled", c.ref.Name)
	}
	if asked.Goal == lifecycle.Prove {
		err = fault.New(fault.StopUnproven, "%s is fenced, but its processes were not proven gone in time; ask again for the evidence", c.ref.Name)
	}
	c.actor.Send(report{lifecycle.Withdrawn{ID: id, Why: err}})
	return lifecycle.Evidence{}, err
}
