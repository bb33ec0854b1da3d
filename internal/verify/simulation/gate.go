package simulation

import (
	"errors"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// This file mirrors a request's way: the router, admission, the app, and the gate with its rounds.

type replica struct {
	at               claim.Position
	saved            *change
	broken, detached bool
}

func (r *run) attach(at claim.Position) {
	rep, under := &replica{at: at, saved: r.folder.data}, r.under
	r.replica = rep
	r.spawn(func() bool { return !rep.detached }, func(t *task) {
		for t.await(forever, func() bool { return r.folder.data != rep.saved }) == nil && t.wanted() {
			next, captured := claim.Position{Epoch: at.Epoch, Round: rep.at.Round + 1}, round{from: rep.saved, to: r.folder.data}
			for err := errStore; err != nil; {
				err = t.upload(r.host, under, next, captured)
				if errors.Is(err, errFenced) && !r.cancelled && r.started {
					r.failed(err)
				}
				rep.broken = errors.Is(err, errFenced)
				if rep.broken || !t.wanted() || err != nil && !t.sleep(heartbeat) {
					return
				}
			}
			rep.at, rep.saved = next, captured.to
			if t.chance(0.2) {
				t.spawn(always, func(t *task) { _ = t.noteSaved(r.host, next) }) // a position may be missed
			}
		}
	})
}

func (r *run) detach() {
	if r.replica != nil {
		r.replica.detached, r.replica = true, nil
	}
}

func (t *task) upload(h *host, under *nodeLease, at claim.Position, object round) error {
	err := t.store(func(b *bucket) { b.epoch(h, at.Epoch).rounds[at.Round] = object })
	if err != nil || t.Without == MarkerCheck {
		return err
	}
	return t.witness(under)
}

func (r *run) save(rep *replica) error { return r.awaitSaved(rep, r.folder.data) }

func (t *task) awaitSaved(rep *replica, data *change) error {
	_ = t.await(callTimeout, func() bool { return rep.saved.size() >= data.size() || rep.broken || rep.detached }) // judged below
	if rep.saved.size() < data.size() || rep.broken {
		return errStore
	}
	return nil
}

// ticket is a request in the admission queue. It has no run if it was refused.
type ticket struct {
	decided bool
	run     *run
}

func (a *actor) setAdmission(mode lifecycle.Mode) {
	a.admission = mode
	if mode == lifecycle.Admit && !a.run.opened {
		a.run.opened = true
		a.checkStart(a.run)
	}
	a.decide()
}

func (a *actor) decide() {
	if a.admission == lifecycle.Hold {
		return
	}
	for _, p := range a.waiting {
		p.decided = true
		if a.admission == lifecycle.Admit {
			p.run = a.run
			a.inFlight++
		}
	}
	a.waiting = nil
}

func (t *task) serve(h *host, writes bool) error {
	earlier, a, p := h.acknowledged, t.actorOf(h), &ticket{}
	if t.plan(h).Denial != "" {
		return errStale
	}
	if err := t.awaitLease(t.lease, callTimeout); err != nil {
		return err
	}
	a.waiting = append(a.waiting, p)
	a.decide()
	if !p.decided {
		a.report(lifecycle.RequestsWaiting{})
	}
	t.wanted = always
	_ = t.await(forever, func() bool { return p.decided })
	if p.run == nil {
		return errStale
	}
	defer func() { a.inFlight, a.lastUsed = a.inFlight-1, t.now }()
	r := p.run
	if r.paused {
		t.fail("lost request: %s let one through to its hibernated app", h.ref.Name)
	}
	// The app takes its time, and does nothing while it is frozen.
	t.sleep(t.latency())
	if t.awaitLease(r.under, callTimeout) != nil || !r.appRuns {
		return errCrashed
	}
	if writes {
		r.folder.data = r.folder.data.and()
	}
	seen, rep := r.folder.data, r.replica
	if err := t.awaitSaved(rep, seen); err != nil {
		return err
	}
	if err := t.awaitLease(r.under, callTimeout); err != nil {
		return err
	}
	t.acknowledge(h, seen, earlier, writes)
	return nil
}

// route sends a request to whichever node this one believes to have the host.
func (t *task) route(h *host, writes bool) {
	for deadline := t.now + 2*callTimeout; t.now < deadline; t.sleep(heartbeat) {
		now, c := t.state(), t.claim(h)
		holder, _ := now.Node(c.Holder.Node)
		switch _, lost := now.Loss(c); {
		case c.Fence.Raised():
			return
		case (lost || holder.Leaving) && now.Wanting(c):
			if now.Placeable(c) {
				_ = t.propose(state.Want{Host: h.ref, ID: t.id()}) // the loop retries
			}
		case now.Standing(c.Holder):
			_, err := call(t, t.named(holder.Name), callTimeout, func(worker *task) (struct{}, error) {
				if worker.lease == nil || worker.lease.holder != c.Holder {
					return struct{}{}, errStale
				}
				return struct{}{}, worker.serve(h, writes)
			})
			if !errors.Is(err, errStale) {
				return
			}
		}
	}
}

// visit stands for a host's clients, who come in bursts and use any node as their edge.
func (w *world) visit(h *host) {
	pause := 300 * time.Millisecond
	if w.chance(0.06) {
		pause = 6 * time.Second
	}
	w.after(w.upTo(pause), func() { w.visit(h) })
	edge := pick(w, w.nodes).running
	// A node that wrongly believes it has the host is the one to try.
	for _, n := range w.nodes {
		if n.running.claim(h).Holder.Node == n.name && w.chance(0.5) {
			edge = n.running
		}
	}
	if writes := w.chance(0.5); edge.up() && edge.lease != nil {
		edge.enter(func() { edge.spawn(always, func(t *task) { t.route(h, writes) }) })
	}
}
