package host

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/node/wake"
)

// Ask waits until the host reaches the goal, or cannot.
func (d *Registry) Ask(ctx context.Context, c *claim.Claim, asked Request) error {
	_, err := d.askCell(ctx, d.hold(state.RefOf(c), c.App), asked)
	return err
}

// Prove waits until the host has stopped under the fence, and returns the evidence.
func (d *Registry) Prove(ctx context.Context, c *claim.Claim, fence claim.Fence) (claim.Stop, lifecycle.Proof, error) {
	ref := state.RefOf(c)
	evidence, err := d.askCell(ctx, d.hold(ref, c.App), Request{Asked: lifecycle.Asked{Goal: lifecycle.Prove, Fence: fence}})
	if err != nil {
		return claim.Stop{}, "", err
	}
	c, err = d.cfg.Cluster.State().Find(ref)
	if err != nil {
		return claim.Stop{}, "", err
	}
	stop := evidence.Stop()
	stop.Saved = d.cfg.Data.Saved(c)
	return stop, evidence.Proof(), nil
}

// Request is a goal, with the work to do if it is a chore.
type Request struct {
	lifecycle.Asked
	chore wake.Task
	// Operation is the one in the queue that asks, if any.
	Operation uint64
	// IfEmpty refuses a swap while a request or a stream is in flight.
	IfEmpty bool
}

func goal(g lifecycle.Goal) Request { return Request{Asked: lifecycle.Asked{Goal: g}} }

// Tell gives the host a goal, and reports only a refusal that comes at once.
func (d *Registry) Tell(ctx context.Context, c *claim.Claim, asked Request) error {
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

func (d *Registry) send(c *cell, asked Request) (lifecycle.AskID, <-chan lifecycle.Answer) {
	asked.ID = lifecycle.AskID(d.lastAsk.Add(1))
	answer := make(chan lifecycle.Answer, 1)
	c.actor.Send(ask{asked: asked, answer: answer})
	return asked.ID, answer
}

// askCell releases c when it returns.
func (d *Registry) askCell(ctx context.Context, c *cell, asked Request) (lifecycle.Evidence, error) {
	defer d.release(c)
	id, answer := d.send(c, asked)
	select {
	case got := <-answer:
		return got.Evidence, got.Err
	case <-ctx.Done():
	}
	err := fault.New(fault.Timeout, "the wait for %s ran out, and what was begun goes on; see: torpor host show %[1]s", c.ref.Name)
	if asked.Goal == lifecycle.Task {
		err = fault.New(fault.Timeout, "the wait for %s ran out, so the work on it is cancelled", c.ref.Name)
	}
	if asked.Goal == lifecycle.Prove {
		err = fault.New(fault.StopUnproven, "%s is fenced, but its processes were not proven gone in time; ask again for the evidence", c.ref.Name)
	}
	c.actor.Send(report{lifecycle.Withdrawn{ID: id, Why: err}})
	return lifecycle.Evidence{}, err
}
