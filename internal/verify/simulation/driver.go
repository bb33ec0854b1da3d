package simulation

import (
	"errors"
	"fmt"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// This file mirrors actors/claims, and the calls that it makes to hosts.

var errStale = errors.New("the message is out of date")

func (d *daemon) claim(h *host) *claim.Claim { return h.in(d.state()) }

func (t *task) drive(now *state.State, start starter) {
	for _, h := range t.hosts {
		c := h.in(now)
		if c.Transition != nil {
			start(c.TransitionFence().Owner, func(t *task) error { return t.step(h, c) })
		}
		for _, duty := range c.Duties {
			if now.CanDo(c, duty) {
				start(c.Name+duty.Node+duty.Region+string(duty.Kind), func(t *task) error { return t.doDuty(h, c, duty) })
			}
		}
		holder, _ := now.Node(c.Holder.Node)
		alwaysOn := now.Plan(c, c.Holder).Idle == 0 && !c.Fence.Raised()
		urgent := holder.Draining || alwaysOn
		if urgent && now.Wanting(c) && now.Placeable(c) {
			start("relocate "+c.Name, func(t *task) error { return t.propose(state.Want{Host: h.ref, ID: t.id()}) })
		}
	}
}

func (t *task) step(h *host, c *claim.Claim) (err error) {
	term := t.wanted
	defer t.while(func() bool { return t.claim(h).TransitionFence() == c.TransitionFence() })()
	var stop claim.Stop
	move, moving := c.Transition.(claim.Moving)
	switch {
	case !moving:
		stop, err = t.prove(h, c.TransitionFence())
		if err == nil {
			err = t.propose(state.HandOver{Host: h.ref, Stop: stop})
		}
		return err
	case move.Phase == claim.Staging:
		err = t.carryOut(h, move)
		if err == nil {
			err = t.propose(state.Cut{Host: h.ref, ID: move.ID, Probe: t.runs(h, c)})
		}
	case move.Phase == claim.Cutting:
		stop, err = t.prove(h, c.TransitionFence())
		if err == nil {
			err = t.propose(state.Flip{Host: h.ref, Stop: stop})
		}
	default:
		// The target commits by itself, which must not cancel the rest of its work.
		current := t.wanted
		t.wanted = term
		err = t.carryOut(h, move)
		t.wanted = current
	}
	if err == nil || !t.wanted() {
		return nil
	}
	unanswered := errors.Is(err, errNoAnswer) || errors.Is(err, errStale) || errors.Is(err, errNoQuorum)
	if target, _ := t.state().Node(move.To.Node); move.Phase == claim.Staging && unanswered && t.state().IsUp(target) {
		return err
	}
	return t.propose(state.AbandonMove{Host: h.ref, ID: move.ID, Why: err.Error()})
}

func (t *task) runs(h *host, c *claim.Claim) bool {
	running, _ := call(t, t.named(c.Holder.Node), 3*time.Second, func(holder *task) (bool, error) { // no answer counts as no
		return !holder.actorOf(h).life.Status().Running.IsZero(), nil
	})
	return running
}

// orderOf has exactly one enrollment serve an order.
func (t *task) orderOf(to claim.Holder, serve func(*task) error) error {
	return t.order(t.named(to.Node), func(server *task) error {
		if server.lease.holder != to || server.lease.ended {
			return errStale
		}
		return serve(server)
	})
}

func (t *task) prove(h *host, fence claim.Fence) (claim.Stop, error) {
	for {
		c := t.claim(h)
		if _, lost := t.state().Loss(c); lost && (fence == c.Fence || fence == c.TransitionFence()) {
			return claim.Stop{By: c.Holder, Fence: fence}, nil
		}
		if t.state().Standing(c.Holder) {
			var stop claim.Stop
			restore := t.while(func() bool { return t.state().Standing(c.Holder) })
			err := t.orderOf(c.Holder, func(holder *task) error { return holder.giveEvidence(h, fence, &stop) })
			restore()
			if err == nil || !errors.Is(err, errNoAnswer) && t.state().Standing(c.Holder) {
				return stop, err
			}
		}
		if !t.sleep(heartbeat) {
			return claim.Stop{}, errGaveUp
		}
	}
}

func (t *task) giveEvidence(h *host, fence claim.Fence, into *claim.Stop) error {
	answer := t.ask(h, lifecycle.Asked{Goal: lifecycle.Prove, Fence: fence}, nil)
	stop := answer.Evidence.Stop()
	if answer.Err != nil && t.Without == FenceEvidence {
		answer, stop = t.ask(h, lifecycle.Asked{Goal: lifecycle.Sleep}, nil), claim.Stop{By: t.lease.holder, Fence: fence}
	}
	if answer.Err == nil {
		stop.Saved = t.folderOf(h).position
		*into = stop
	}
	return answer.Err
}

func (t *task) whileLively(holder claim.Holder) (restore func()) {
	return t.while(func() bool {
		node, _ := t.state().Node(holder.Node)
		return node.Holder() == holder && t.state().IsUp(node)
	})
}

func (t *task) carryOut(h *host, move claim.Moving) error {
	defer t.whileLively(move.To)()
	return t.orderOf(move.To, func(target *task) error {
		switch seen, moving := target.claim(h).Transition.(claim.Moving); {
		case !moving || seen.ID != move.ID:
			return errStale
		case seen.Phase == claim.Staging:
			return nil
		case seen.Probe:
			return target.ask(h, lifecycle.Asked{Goal: lifecycle.Wake}, nil).Err
		}
		return target.ask(h, ordered, (*run).landAsleep).Err
	})
}

var ordered = lifecycle.Asked{Goal: lifecycle.Task, Ordered: true}

func (t *task) doDuty(h *host, c *claim.Claim, duty claim.Duty) (err error) {
	switch worker, _ := t.state().Node(duty.Node); {
	case t.state().Obsolete(c, duty):
	case duty.Kind == claim.Release:
		restore := t.whileLively(worker.Holder())
		err = t.orderOf(worker.Holder(), func(worker *task) error { return worker.release(h, duty) })
		restore()
	case duty.Kind == claim.WriteRecord, duty.Kind == claim.Clear:
		err = t.inRegion(duty.Region, func(runner *task) error { return runner.tend(h, duty) })
	default:
		err = fmt.Errorf("the model lacks the duty to %s", duty.Kind)
	}
	if err != nil {
		return err
	}
	return t.propose(state.DutyDone{Host: h.ref, Duty: duty})
}

func (t *task) release(h *host, duty claim.Duty) error {
	switch c := t.claim(h); {
	case !c.Has(duty):
		return errStale
	case c.Executor().Node == duty.Node:
		return nil
	}
	return t.ask(h, ordered, func(r *run) error { return r.giveUp(duty.Last) }).Err
}

func (t *task) tend(h *host, duty claim.Duty) error {
	c := t.claim(h)
	switch {
	case duty.Kind == claim.WriteRecord && c.Region == t.region:
		return t.store(func(b *bucket) {
			if c.Owes(claim.Clear) && c.Source.Epoch > 0 {
				b.epoch(h, c.Source.Epoch).live = true
			}
		})
	case duty.Kind == claim.Clear && c.Has(duty) && c.Due(duty):
		if err := t.guard(); err != nil {
			return err
		}
		return t.store(func(b *bucket) { b.erase(h, duty.First, duty.Last) })
	}
	return errStale
}
