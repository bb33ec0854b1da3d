package wake

import (
	"context"
	"errors"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/process"
)

// proofTimeout is how long one attempt waits for killed processes to be gone.
const proofTimeout = 10 * time.Second

// Halt begins to stop the run, and returns at once. The run reports Halted.
func (r *Run) Halt(halt lifecycle.Halt, drain func(context.Context)) {
	r.noteBaseline()
	go func() {
		proof, err := r.stop(drain, halt.Health)
		halted := lifecycle.Halted{Of: r.turn, Proof: proof}
		if err != nil {
			halted.Doubt = err.Error()
		} else {
			// The verdict precedes the report, so that the next wake follows from the verdict.
			r.failTrial(halt.Cause)
		}
		r.report(halted)
	}()
}

// stop ends the run and records that on disk; that record is the evidence. It
// has its own time budget, calls drain before it signals anything, and may be
// repeated: after an error to try again, and after success to no effect.
func (r *Run) stop(drain func(context.Context), health lifecycle.Health) (lifecycle.Proof, error) {
	r.cancel()
	r.stopping.Lock()
	defer r.stopping.Unlock()
	if r.proof != "" {
		return r.proof, nil
	}
	<-r.started
	r.serving.Store(false)
	// An app may die of a refused fork, or stop, before the next look.
	if r.tree != nil && r.forkWasRefused() {
		r.noteProcessLimit()
	}
	other := r.other.Load()
	if other != nil {
		other.cancel()
	}
	r.drain(drain)
	if other != nil {
		if err := other.end(noDrain); err != nil {
			return "", err
		}
	}
	proof, err := r.finish()
	if err != nil {
		return "", err
	}
	if err := r.dir.SaveHealth(health); err != nil {
		r.log.Warn("could not save a host's last failure", "host", r.name, "error", err)
	}
	r.proof = proof
	return proof, nil
}

// noDrain stands in for a drain where there are no requests to wait for.
func noDrain(context.Context) {}

func (r *Run) drain(drain func(context.Context)) {
	if r.pool == nil {
		return
	}
	lease := r.data.Lease()
	draining, done := context.WithTimeout(lease.Over(), r.stopTimeout())
	defer done()
	// Another node may have the host by now, so an app is asked to stop only
	// under a valid lease. Without one the app stays frozen, and is then killed.
	lease.FreezeOnLapse(draining, r.tree)
	// The answers that are left may be waiting for a save, which an abort and a purge do not wait for.
	answering, endAbort := r.untilAborted(draining)
	defer endAbort()
	answering, endPurge := r.data.UntilPurged(answering)
	defer endPurge()
	drain(answering)
	_ = lease.Await(draining) // prove checks the lease again
	r.pool.Close()
	r.probes.Close()
}

// finish judges by the record on disk, not by what this run remembers: a run
// that launched nothing must not report an earlier wake as over.
func (r *Run) finish() (lifecycle.Proof, error) {
	proof, rebooted, err := r.data.Recorded()
	if err != nil {
		return "", err
	}
	if proof != "" && r.tree == nil {
		r.data.Release()
		return proof, nil
	}
	recorded := proof
	r.awaitKill()
	proof, err = r.prove()
	r.awaitKill()
	if err != nil {
		return "", err
	}
	if recorded != "" {
		r.data.Release()
		return recorded, nil
	}
	if rebooted {
		proof = lifecycle.NewBoot
	}
	if failure, _ := errors.AsType[lifecycle.Failure](context.Cause(r.aborted)); failure.Reason == lifecycle.DiskFull {
		r.data.Blame()
	}
	return proof, r.data.FinishStop(context.Background(), proof)
}

func (r *Run) prove() (lifecycle.Proof, error) {
	ctx, cancel := context.WithTimeout(context.Background(), r.config.StopTimeout+proofTimeout)
	defer cancel()
	var proof process.Proof
	var err error
	switch {
	case r.tree == nil:
		for _, id := range r.treeIDs() {
			if err == nil {
				proof, err = r.runtime.ProveGone(ctx, id)
			}
		}
	case !r.data.Lease().Valid():
		// Nothing that the app would do on its way out can be saved.
		proof, err = r.tree.Stop(ctx, 0)
	default:
		proof, err = r.tree.Stop(ctx, r.stopTimeout())
	}
	for _, c := range r.children {
		c.output.Close()
	}
	if err == nil && failpoint.Active("stop-proof", r.name) {
		err = errors.New("a failpoint withholds the proof")
	}
	return lifecycle.Proof(proof), err
}
