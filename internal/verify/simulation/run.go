package simulation

import (
	"errors"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/core/trust"
)

// run mirrors wake.Run and hostdata.Data: one wake or task, until its stop is recorded.
type run struct {
	// task is the one that has the data now: that of the start, and then that of each try at a stop.
	*task
	actor  *actor
	host   *host
	folder *folder
	turn   lifecycle.Turn
	// under is the lease of the enrollment that began the run.
	under *nodeLease

	started, cancelled bool
	// appRuns is set while there is a process, frozen or not, and opened once clients could reach it.
	appRuns, opened bool
	// paused is set while the host hibernates.
	paused bool

	position claim.Position
	replica  *replica
	landing  *origin
}

func (a *actor) newRun(turn lifecycle.Turn) *run {
	f := a.folderOf(a.host)
	a.turn, a.run = turn, &run{actor: a, host: a.host, folder: f, turn: turn, under: a.lease, position: f.position}
	return a.run
}

func (a *actor) begin(turn lifecycle.Turn, work func(*run) error, done func(lifecycle.Of, error)) {
	r := a.newRun(turn)
	a.spawn(func() bool { return !r.cancelled }, func(t *task) {
		r.task = t
		err := work(r)
		r.started = true
		done(lifecycle.Of(turn), err)
	})
}

func (r *run) failed(err error) {
	r.note("%s failed on %s: %v", r.host.ref.Name, r.name, err)
	r.actor.report(lifecycle.Failed{Of: lifecycle.Of(r.turn), Failure: lifecycle.Failure{Reason: lifecycle.NodeError, Message: err.Error()}})
}

var errCrashed = errors.New("the app crashed")

func (r *run) wake() error {
	if err := r.open(); err != nil {
		return err
	}
	// A start waits for the thaw.
	if err := r.awaitLease(r.under, forever); err != nil {
		return err
	}
	r.appRuns = true
	// Apps write as they start, so a landing that is rolled back leaves rounds behind.
	r.folder.data = r.folder.data.and()
	if !r.sleep(r.upTo(r.startTime)) || r.chance(r.lost) {
		return errCrashed
	}
	return r.land()
}

func (a *actor) halt(turn lifecycle.Turn) {
	if a.run == nil || a.turn != turn {
		a.newRun(turn).started = true
	}
	r := a.run
	r.cancelled = true
	a.spawn(always, func(t *task) {
		_ = t.await(forever, func() bool { return r.started }) // nothing ends this wait
		r.task = t
		halted := lifecycle.Halted{Of: lifecycle.Of(turn), Proof: "simulated"}
		if err := r.stop(); err != nil {
			halted.Proof, halted.Doubt = "", err.Error()
		}
		a.report(halted)
	})
}

func (r *run) stop() error {
	if r.appRuns {
		_ = r.await(2*time.Second, func() bool { return r.actor.inFlight == 0 || r.under.ended }) // the rest are cut off
		if r.leaseValid(r.under) && r.chance(0.3) {
			r.folder.data = r.folder.data.and()
		}
		r.appRuns = false
	}
	if r.folder.proof != "" {
		return nil
	}
	if r.replica == nil {
		r.position = r.folder.position
	}
	err := r.finishStop()
	if err != nil && r.under.ended {
		err = r.finishStop()
	}
	return err
}

func (r *run) finishStop() error {
	facts := trust.Stop{Landing: r.landing != nil, Attached: r.replica != nil, LeaseEnded: r.under.ended, Local: r.position}
	switch facts.Verdict() {
	case trust.StopDrop:
		r.detach()
		r.landing, r.position = nil, claim.Position{}
	case trust.StopRecover:
		if r.replica != nil {
			r.position = r.replica.at
			r.detach()
		}
		if err := r.recover(); err != nil {
			return err
		}
	case trust.StopSave: // the replica is saved below
	}
	r.position = claim.Position{}
	if r.replica != nil {
		if err := r.save(r.replica); err != nil {
			return err
		}
		r.position = r.replica.at
		r.detach()
	} else {
		r.folder.data = nil
	}
	r.folder.position, r.folder.proof = r.position, "simulated"
	noted := false
	r.spawn(always, func(t *task) {
		_ = t.noteSaved(r.host, r.position) // a position may be missed
		noted = true
	})
	_ = r.await(time.Second, func() bool { return noted }) // a stop waits no longer for it
	return nil
}

func (t *task) noteSaved(h *host, at claim.Position) error {
	if c := t.claim(h); c.Holder != t.lease.holder || at.Epoch != c.Source.Epoch || at.Round <= c.Source.Round {
		return nil
	}
	return t.propose(state.NoteSaved{By: t.lease.holder, Saved: []state.Saved{{Host: h.ref, At: at}}})
}
