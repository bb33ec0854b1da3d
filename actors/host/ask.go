package host

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/system/hostlog"
	"torpor/internal/system/launch"
)

// Ask waits until the host reaches the goal, or cannot. The answer has
// evidence if the goal is lifecycle.Prove.
func (d *Directory) Ask(ctx context.Context, c *claim.Claim, asked lifecycle.Asked) (lifecycle.Evidence, error) {
	return d.askCell(ctx, d.hold(state.RefOf(c), c.App), request{Asked: asked})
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

// Status is a host as its holder sees it.
type Status struct {
	lifecycle.Status
	PID      int
	InFlight int
	Waiting  int

	// serving is the run of a host that is awake.
	serving *launch.Run
}

// Status describes a host without waking it or spawning its actor.
func (d *Directory) Status(ctx context.Context, c *claim.Claim) (Status, error) {
	if _, active := d.find(c.Incarnation); !active {
		record := d.cfg.Launcher.Host(c.Name, c.Incarnation).Record()
		// An unproven record takes an actor, which sets about proving it.
		if record.Proof != "" {
			return Status{Status: lifecycle.Describe(record, d.plan(d.cfg.Cluster.State(), c))}, nil
		}
	}
	active := d.hold(state.RefOf(c), c.App)
	defer d.release(active)
	return d.inspect(ctx, active)
}

func (d *Directory) inspect(ctx context.Context, c *cell) (Status, error) {
	answer := make(chan Status, 1)
	c.actor.Send(inspect{answer})
	select {
	case status := <-answer:
		return status, nil
	case <-ctx.Done():
		return Status{}, fault.New(fault.Timeout, "the actor of %s did not answer in time", c.ref.Name)
	}
}

// running returns the builds of an app's waking, awake and stopping hosts. A host
// that is not listed starts what the state held at the call, or newer.
func (d *Directory) running(ctx context.Context, app string) ([]RunningHost, error) {
	var running []RunningHost
	for _, c := range d.active() {
		if c.app != app {
			continue
		}
		held := d.hold(c.ref, c.app)
		status, err := d.inspect(ctx, held)
		d.release(held)
		if err != nil {
			return nil, err
		}
		claimed, err := d.cfg.Cluster.State().Find(c.ref)
		if err == nil && (status.Running != "" || status.State == string(lifecycle.Stopping)) {
			running = append(running, RunningHost{Host: c.ref, Build: status.Running, Awake: status.serving != nil, Saved: d.cfg.Keeper.Saved(claimed)})
		}
	}
	return running, nil
}

// ReadLog reads a host's log as hostlog.Read does.
func (d *Directory) ReadLog(ctx context.Context, ref state.HostRef, tail int, follow bool, emit func([]hostlog.Line) error) error {
	return d.cfg.Launcher.Host(ref.Name, ref.Incarnation).ReadLog(ctx, tail, follow, emit)
}
