package wake

import (
	"context"
	"fmt"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/places"
	"torpor/internal/machine/process"
	"torpor/internal/machine/sandbox"
	"torpor/internal/network/upstream"
	"torpor/internal/node/hostdata"
	"torpor/internal/storage/history"
)

// Open readies the build, the data and an empty process tree for a task.
func (r *Run) Open(ctx context.Context) error {
	if err := r.fetchBuild(ctx); err != nil {
		return err
	}
	return r.openData(ctx)
}

// fetchBuild brings the build to this node, and decrypts the operator's secrets for it.
func (r *Run) fetchBuild(ctx context.Context) error {
	if !r.spec.hasBuild() {
		return fault.New(fault.Conflict, "%s has no build to run", r.name)
	}
	env := r.spec.Start.Variables()
	for i, v := range env {
		if !v.Secret {
			continue
		}
		plain, err := r.services.Key.Decrypt(claim.SecretPurpose(r.spec.Claim.App, v.Name), []byte(v.Value))
		if err != nil {
			return fmt.Errorf("open the secret %s: %w", v.Name, err)
		}
		env[i].Value = string(plain)
	}
	r.env = env
	return r.services.StoreJobs.Fetch(ctx, r.build)
}

// openData notes on disk that the wake has begun, and readies the data and an empty process tree, with replication running.
func (r *Run) openData(ctx context.Context) (err error) {
	err = r.data.Open(ctx, hostdata.Steps{Mount: r.makeTree, Seed: func() (history.Meta, error) { return r.seed(ctx) }})
	if err == nil {
		r.attached = r.data.Replica()
		r.attached.Run(r.freezer)
	}
	return err
}

// spawnApp starts the app and its sidecar.
func (r *Run) spawnApp() (err error) {
	r.app, err = r.spawn("app", r.appCommand())
	if err != nil {
		return failure(lifecycle.StartFailed, "the app did not start: %v", err)
	}
	if len(r.config.Sidecar) == 0 {
		return nil
	}
	r.sidecar, err = r.spawn("sidecar", r.command(r.config.Sidecar))
	if err != nil {
		return failure(lifecycle.StartFailed, "the sidecar did not start: %v", err)
	}
	return nil
}

// treeIDs names the trees that an incarnation can have: one, and a second during
// an overlap. So a proof about those covers whichever wake it was, whatever the record says.
func (h *Host) treeIDs() [2]string { return [2]string{h.incarnation, h.incarnation + "-2"} }

func (r *Run) makeTree() (err error) {
	spec := process.Spec{
		ID: r.treeIDs()[0], Serial: r.spec.Claim.Serial, Refused: r.refusalNoter(), Ended: func() { r.metered.End() },
		Host: places.Host{
			Name: r.name, Note: r.Log.Note, Config: r.config, Dir: r.dir, Scratch: r.dir.Scratch(), Build: r.builds.Path(r.build), Image: r.builds.ImageRoot(r.build),
		},
	}
	if r.writeWatcher != nil {
		spec.RefusedWrite = func(refused sandbox.RefusedWrite) { r.writeWatcher(refused, r.tree.Paths().Build) }
	}
	if r.spare {
		spec.ID, spec.Scratch = r.treeIDs()[1], r.dir.SpareScratch()
	}
	r.tree, err = r.runtime.NewTree(spec)
	if fault.CodeOf(err) == fault.InvalidConfig {
		return failure(lifecycle.StartFailed, "%v", err)
	}
	if err != nil {
		return err
	}
	r.metered = r.meter.Start(r.spec.Claim, r.tree, r.data.Lease())
	for _, note := range r.tree.Unenforced() {
		r.Log.Note(note)
	}
	r.freezer.add(r.tree)
	r.data.Lease().FreezeOnLapse(r.alive, &guarded{r.freezer})
	r.endpoint, err = r.tree.Listen(r.config.Listen)
	if err != nil {
		return err
	}
	r.pool, r.probes = upstream.NewPool(r.dial), upstream.NewPool(r.endpoint.Dial)
	return nil
}
