package launch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"torpor/internal/core/lifecycle"
	"torpor/internal/system/disk"
)

// rememberedBuilds bounds the list of builds that a host has migrated to.
const rememberedBuilds = 50

// checkData refuses to start a host that has data on a folder that lacks it. A
// host that no client has reached and whose hooks have not passed starts empty,
// so that init never meets the remains of an earlier try.
func (r *Run) checkData() error {
	_, err := os.Stat(r.dir.Data())
	switch {
	case r.record.Initialized && err == nil:
		return nil
	case r.spec.HasData:
		return failure(lifecycle.DataMissing, "%s has data, but its folder %s is missing or incomplete; put it back, or delete the host", r.name, r.dir)
	}
	r.record.Initialized, r.record.Migrated = false, nil
	if err := disk.RemoveAll(r.dir.Data()); err != nil {
		return err
	}
	return disk.MkdirAll(r.dir.Data(), 0o700)
}

// runHooks runs migrate before init, because seed data needs its tables.
func (r *Run) runHooks(ctx context.Context) error {
	migrate := len(r.spec.Config.Migrate) > 0 && !slices.Contains(r.record.Migrated, r.spec.Build)
	if !migrate && r.record.Initialized {
		return nil
	}
	if migrate {
		if err := r.runHook(ctx, "migrate", r.spec.Config.Migrate, lifecycle.MigrateFailed); err != nil {
			return err
		}
	}
	if !r.record.Initialized && len(r.spec.Config.Init) > 0 {
		if err := r.runHook(ctx, "init", r.spec.Config.Init, lifecycle.InitFailed); err != nil {
			return err
		}
	}
	// The hooks' work must be on disk before the word that they are done.
	if err := disk.SyncTree(r.dir.Data()); err != nil {
		return err
	}
	r.record.Initialized = true
	if migrate {
		r.record.Migrated = append(r.record.Migrated[max(0, len(r.record.Migrated)+1-rememberedBuilds):], r.spec.Build)
	}
	return r.dir.Write(&r.record)
}

func (r *Run) runHook(ctx context.Context, role string, args []string, reason lifecycle.Reason) error {
	hook, err := r.spawn(role, args)
	if err != nil {
		return failure(reason, "the %s hook did not start: %v", role, err)
	}
	timeout := time.NewTimer(r.limits.HookTimeout)
	defer timeout.Stop()
	select {
	case <-hook.Done():
	case <-timeout.C:
		return hook.failure(reason, fmt.Sprintf("did not finish within %s (--hook-timeout)", r.limits.HookTimeout), "")
	case <-ctx.Done():
		return ctx.Err()
	}
	if exit := hook.Exit(); exit.Code != 0 || exit.Signal != 0 {
		return r.died(hook, reason, "", "")
	}
	return nil
}
