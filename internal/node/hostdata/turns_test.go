package hostdata

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
	"torpor/internal/machine/ident"
	"torpor/internal/node/recorder"
)

func (r *rig) data() *Data {
	log := new(hostlog.Feed).Log(hostlog.Origin{Dir: string(r.host)}, 1<<20)
	return r.Data(ada, recorder.New(recorder.Config{Hosts: r.cfg.Hosts}).Timeline(ada, log), r.config)
}

func (r *rig) steps() Steps { return Steps{Mount: unmounted, Seed: r.seed} }

// finish ends a turn as a launcher's stop does.
func finish(ctx context.Context, d *Data) error {
	proof, _, err := d.Recorded()
	if err != nil || proof != "" {
		d.Release()
		return err
	}
	return d.FinishStop(ctx, emptied)
}

func (r *rig) sleep(d *Data) {
	r.t.Helper()
	r.must(finish(r.t.Context(), d))
	r.quiet()
}

// finishStop ends whatever an earlier daemon left unfinished.
func (r *rig) finishStop() { r.t.Helper(); r.sleep(r.data()) }

func (r *rig) wake() *Data {
	r.t.Helper()
	r.finishStop()
	d := r.data()
	r.must(d.Open(r.t.Context(), r.steps()))
	d.Replica().Run(nil)
	return d
}

func (r *rig) refuses(want fault.Code) {
	r.t.Helper()
	r.finishStop()
	d := r.data()
	equal(r.t, "the wake's refusal", fault.CodeOf(d.Open(r.t.Context(), r.steps())), want)
	r.sleep(d)
}

// write adds notes, each of them acknowledged.
func (r *rig) write(d *Data, notes int) {
	r.t.Helper()
	for range notes {
		r.jot()
		r.must(d.Replica().Save(r.t.Context()))
	}
}

// live is a wake that finds every note, adds some, and stops cleanly.
func (r *rig) live(notes int) {
	r.t.Helper()
	d := r.wake()
	r.hasNotes(r.written)
	r.write(d, notes)
	r.sleep(d)
}

func (r *rig) evict() {
	r.t.Helper()
	d := r.data()
	r.must(d.Evict(r.t.Context()))
	r.sleep(d)
	equal(r.t, "a local copy is left", r.Status(r.claim()).Local, false)
}

// survives checks that the host has every note and takes one more, and that the store alone has them all.
func (r *rig) survives() {
	r.t.Helper()
	r.live(1)
	r.kill()
	r.must(r.host.Remove())
	r.start()
	d := r.wake()
	r.hasNotes(r.written)
	equal(r.t, "builds that have migrated", len(d.Replica().Meta().Migrated), 1)
}

func (r *rig) beginRestore(point claim.Position) claim.Restoring {
	r.do(state.BeginRestore{Host: ada, ID: ident.New(), Point: point})
	return r.claim().Transition.(claim.Restoring)
}

// giveUp abandons a restore that has not completed, as the claims' driver does.
func (r *rig) giveUp() (abandoned bool) {
	restoring, unfinished := r.claim().Transition.(claim.Restoring)
	if unfinished {
		r.do(state.AbandonRestore{Host: ada, ID: restoring.ID, Why: "it failed"})
	}
	return unfinished
}
