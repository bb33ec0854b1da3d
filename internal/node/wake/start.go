package wake

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/process"
	"torpor/internal/network/upstream"
	"torpor/internal/node/hostdata"
	"torpor/internal/storage/history"
)

func (r *Run) start(ctx context.Context) (err error) {
	if err := r.awaitTurn(ctx); err != nil {
		return err
	}
	defer r.turns.giveBack()
	if t := r.spec.Trial; t != nil && t.Blank && !t.Admitted {
		if err := t.Begin(ctx, claim.Position{}); err != nil {
			return err
		}
	}
	if err := r.Open(ctx); err != nil {
		return err
	}
	return r.startApp(ctx)
}

// Open readies the data and an empty process tree, with replication running.
func (r *Run) Open(ctx context.Context) (err error) {
	if r.spec.Prepare == nil {
		return fault.New(fault.Conflict, "%s has no build to run", r.name)
	}
	if r.env, err = r.spec.Prepare(ctx); err != nil {
		return err
	}
	err = r.data.Open(ctx, hostdata.Steps{Mount: r.makeTree, Seed: func() (history.Meta, error) { return r.seed(ctx) }})
	if err == nil {
		r.attached = r.data.Replica()
		r.attached.Run(r.freezer)
	}
	return err
}

func (r *Run) startApp(ctx context.Context) (err error) {
	if err := r.mark(ctx); err != nil {
		return err
	}
	if err := r.migrate(ctx); err != nil {
		return err
	}
	failpoint.Pause(ctx, "migrated", r.name)
	if r.app, err = r.spawn("app", r.spec.Config.Run); err != nil {
		return failure(lifecycle.StartFailed, "the app did not start: %v", err)
	}
	if len(r.spec.Config.Sidecar) > 0 {
		if r.sidecar, err = r.spawn("sidecar", r.spec.Config.Sidecar); err != nil {
			return failure(lifecycle.StartFailed, "the sidecar did not start: %v", err)
		}
	}
	if err := r.probe(ctx); err != nil {
		return err
	}
	if err := r.data.Land(ctx); err != nil {
		return err
	}
	return r.spec.Passed(ctx, r.attached.Status().Position)
}

// treeIDs names the trees that an incarnation can have: one, and a second during
// an overlap. So a proof about those covers whichever wake it was, whatever the record says.
func (h *Host) treeIDs() [2]string { return [2]string{h.incarnation, h.incarnation + "-2"} }

func (r *Run) makeTree() (err error) {
	spec := process.Spec{
		ID: r.treeIDs()[0], Serial: r.spec.Serial, Memory: r.spec.Config.Limits.Memory,
		DataDir: r.dir.Data(), BuildDir: r.builds.Path(r.spec.Build), ScratchDir: r.dir.Scratch(),
	}
	if r.spare {
		spec.ID, spec.ScratchDir = r.treeIDs()[1], r.dir.Spare()
	}
	if r.tree, err = r.runtime.NewTree(spec); err != nil {
		return err
	}
	r.freezer.add(r.tree)
	r.data.Lease().Guard(r.alive, &guarded{r.freezer})
	if r.endpoint, err = r.tree.Listen(r.spec.Config.Listen); err != nil {
		return err
	}
	r.pool, r.probes = upstream.NewPool(r.dial), upstream.NewPool(r.endpoint.Dial)
	return nil
}
