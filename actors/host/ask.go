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
func (r *Registry) Ask(ctx context.Context, c *claim.Claim, asked Request) error {
	_, err := r.askEntry(ctx, r.acquire(state.RefOf(c), c.App), asked)
	return err
}

// Prove waits until the host has stopped under the fence, and returns the evidence.
func (r *Registry) Prove(ctx context.Context, c *claim.Claim, fence claim.Fence) (claim.Stop, lifecycle.Proof, error) {
	if err := r.saveHomeIfLeaving(ctx, c); err != nil {
		return claim.Stop{}, "", err
	}
	r.cfg.Data.MakeRoom(c)
	ref := state.RefOf(c)
	evidence, err := r.askEntry(ctx, r.acquire(ref, c.App), Request{Asked: lifecycle.Asked{Goal: lifecycle.Prove, Fence: fence}})
	if err != nil {
		return claim.Stop{}, "", err
	}
	c, err = r.cfg.Cluster.State().Find(ref)
	if err != nil {
		return claim.Stop{}, "", err
	}
	if c.Transition != nil {
		// The next epoch will share objects that a compaction in progress may take for
		// garbage. One that begins from now on sees the transition, and deletes nothing.
		r.cfg.Data.EndCompaction(ref)
	}
	r.cfg.Timelines.HandOver(ctx, c)
	stop := evidence.Stop()
	stop.Saved = r.cfg.Data.Saved(c)
	return stop, evidence.Proof(), nil
}

// Request is a goal, with the work to do if it is a task.
type Request struct {
	lifecycle.Asked
	task wake.Task
	// Operation is the one in the queue that asks, if any.
	Operation uint64
	// IfEmpty refuses a swap while a request or a stream is in flight.
	IfEmpty bool
}

func goal(g lifecycle.Goal) Request { return Request{Asked: lifecycle.Asked{Goal: g}} }

// Tell gives the host a goal, and reports only a refusal that comes at once.
func (r *Registry) Tell(ctx context.Context, c *claim.Claim, asked Request) error {
	active := r.acquire(state.RefOf(c), c.App)
	defer r.release(active)
	_, answer := r.send(active, asked)
	if _, err := r.inspect(ctx, active); err != nil {
		return err
	}
	select {
	case got := <-answer:
		return got.Err
	default:
		return nil
	}
}

func (r *Registry) send(e *entry, asked Request) (lifecycle.AskID, <-chan lifecycle.Answer) {
	asked.ID = lifecycle.AskID(r.lastAsk.Add(1))
	answer := make(chan lifecycle.Answer, 1)
	e.actor.Send(ask{asked: asked, answer: answer})
	return asked.ID, answer
}

// askEntry releases e when it returns.
func (r *Registry) askEntry(ctx context.Context, e *entry, asked Request) (lifecycle.Evidence, error) {
	defer r.release(e)
	id, answer := r.send(e, asked)
	select {
	case got := <-answer:
		return got.Evidence, got.Err
	case <-ctx.Done():
	}
	err := fault.New(fault.Timeout, "timed out waiting for %s; the operation continues; see: torpor host show %[1]s", e.ref.Name)
	if asked.Goal == lifecycle.Task {
		err = fault.New(fault.Timeout, "timed out waiting for %s, so the task is cancelled", e.ref.Name)
	}
	if asked.Goal == lifecycle.Prove {
		err = fault.New(fault.StopUnproven, "%s is fenced, but its processes were not proven gone in time; ask again for the evidence", e.ref.Name)
	}
	e.actor.Send(report{lifecycle.Withdrawn{ID: id, Why: err}})
	return lifecycle.Evidence{}, err
}
