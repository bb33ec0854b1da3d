package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/lease"
	"torpor/internal/core/state"
)

// This file mirrors the leader's side of actors/nodes, and the store jobs.

// tick is the renewals that wait for one entry.
type tick struct {
	renewals []state.Renewal
	done     bool
	index    uint64
	err      error
}

func (t *task) serveRenewal(renewal state.Renewal) (uint64, error) {
	if t.leader != t.daemon {
		return 0, errNoQuorum
	}
	if t.nextTick == nil {
		t.nextTick = &tick{}
		t.spawn(always, func(t *task) {
			t.sleep(lease.Tick)
			due := t.nextTick
			t.nextTick = nil
			due.err = t.propose(state.Renew{Tick: t.state().Meta().Ticks + 1, Renewals: due.renewals})
			due.index, due.done = t.applied, true
		})
	}
	next := t.nextTick
	next.renewals = append(next.renewals, renewal)
	if err := t.await(forever, func() bool { return next.done }); err != nil {
		return 0, err
	}
	return next.index, next.err
}

// starter begins a job unless one with its key runs.
type starter func(key string, job func(*task) error)

// lead runs the leader's actors for one term.
func (t *task) lead() {
	var watch lease.Watch
	running := map[string]bool{}
	start := func(key string, job func(*task) error) {
		if !running[key] {
			running[key] = true
			t.spawn(t.wanted, func(t *task) {
				if job(t) != nil {
					t.sleep(time.Second)
				}
				delete(running, key)
			})
		}
	}
	_ = t.await(forever, func() bool { return t.lease != nil }) // the loop sees the end of the term
	for t.wanted() {
		now := t.state()
		var verdicts []lease.Verdict
		watch, verdicts = watch.Look(now, t.clock())
		for _, verdict := range verdicts {
			start(fmt.Sprint("fence", verdict.Node.Name, verdict.Step), func(t *task) error { return t.act(verdict) })
		}
		t.drive(now, start)
		_ = t.await(heartbeat/2, func() bool { return t.state() != now }) // the loop repeats either way
	}
}

func (t *task) act(verdict lease.Verdict) error {
	fence := state.FenceNode{Node: verdict.Node.Holder(), Reason: state.Silent, Renewals: verdict.Node.Pulse.Renewals}
	probe := func(node state.Node) error { return t.runJob(node, (*task).guard) }
	switch verdict.Step {
	case lease.Verify:
		return t.verify(verdict.Node)
	case lease.FenceStoreless:
		fence.Reason = state.NoStore
		if probe(verdict.Helper) != nil || probe(verdict.Node) == nil {
			return errGaveUp
		}
	case lease.FenceSilent:
	}
	if err := probe(verdict.Helper); err != nil {
		return err
	}
	return t.propose(fence)
}

func (t *task) verify(node state.Node) error {
	err := t.inRegion(node.Region, func(runner *task) error {
		if runner.state().Standing(node.Holder()) {
			return errStale
		}
		if err := runner.mark(node.Holder()); err != nil {
			return err
		}
		return runner.guard()
	})
	if err != nil {
		return err
	}
	if t.Without != VerifyWait && !t.sleep(lease.WitnessOver) {
		return errGaveUp
	}
	return t.propose(state.VerifyFence{Node: node.Holder()})
}

func (t *task) guard() error { return t.witness(t.lease) }

func (t *task) runJob(to state.Node, run func(*task) error) error {
	index := t.applied
	return t.order(t.named(to.Name), func(runner *task) error {
		if runner.applied < index {
			return errStale
		}
		return run(runner)
	})
}

func (t *task) inRegion(region string, run func(*task) error) error {
	err, runners := errNoAnswer, t.state().StoreNodes(region)
	if i := slices.IndexFunc(runners, func(n state.Node) bool { return n.Name == t.name && !n.Pulse.StoreDown }); i >= 0 {
		runners = runners[i : i+1]
	}
	for _, runner := range runners {
		err = t.runJob(runner, run)
		if !errors.Is(err, errNoAnswer) || !t.wanted() {
			break
		}
	}
	return err
}
