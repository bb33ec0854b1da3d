package wake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/storage/history"
)

// rememberedBuilds bounds the list of builds that a host has migrated to.
const rememberedBuilds = 50

// seed runs a new host's hooks: migrate before init, because seed data needs
// its tables. Nothing is saved before both pass, so each try starts empty.
func (r *Run) seed(ctx context.Context) (meta history.Meta, err error) {
	meta.Build = r.build
	if len(r.config.Migrate) > 0 {
		meta.Migrated = []string{r.build}
		err = r.runHook(ctx, "migrate", r.config.Migrate, lifecycle.MigrateFailed)
	}
	if err == nil && len(r.config.Init) > 0 {
		err = r.runHook(ctx, "init", r.config.Init, lifecycle.InitFailed)
	}
	return meta, err
}

func (r *Run) migrated() bool {
	return len(r.config.Migrate) == 0 || slices.Contains(r.attached.Meta().Migrated, r.build)
}

// migrate runs the build's hook, unless it has passed on this data. The record
// of that is saved with the data, so the hook runs again after a restore to an earlier point.
func (r *Run) migrate(ctx context.Context) error {
	if r.migrated() {
		return nil
	}
	if err := r.attached.SaveAll(ctx); err != nil {
		return err
	}
	before := r.attached.Status().Position
	if err := r.runHook(ctx, "migrate", r.config.Migrate, lifecycle.MigrateFailed); err != nil {
		return err
	}
	// In an overlap the old build writes too, and its operator has said that it works on migrated data.
	counts := r.trial == nil || !r.trial.overlap
	r.attached.ChangeMeta(func(meta *history.Meta) {
		kept := meta.Migrated[max(0, len(meta.Migrated)+1-rememberedBuilds):]
		meta.Migrated = append(slices.Clip(kept), r.build)
		if counts {
			meta.Rewrites++
		}
	})
	if err := r.attached.SaveAll(ctx); err != nil || !counts {
		return err
	}
	return r.discountIfUnchanged(ctx, before)
}

// discountIfUnchanged takes back the count of a migration that has changed nothing. The count is
// saved first, so that a crash or an error here never lets an older build start on changed data.
func (r *Run) discountIfUnchanged(ctx context.Context, before claim.Position) error {
	changed, err := r.manager.Difference(ctx, r.incarnation, before, r.attached.Status().Position)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		r.Timeline.Note("the migration counts as a change of the data, which could not be compared: " + err.Error())
		return nil
	case changed != "":
		r.Timeline.Note(fmt.Sprintf("the migration has changed the data, such as %q", changed))
		return nil
	}
	r.attached.ChangeMeta(func(meta *history.Meta) { meta.Rewrites-- })
	return r.attached.Save(ctx)
}

func (r *Run) runHook(ctx context.Context, role string, args []string, reason lifecycle.Reason) error {
	hook, err := r.spawn(role, r.command(args))
	if err != nil {
		return failure(reason, "the %s hook did not start: %v", role, err)
	}
	return r.awaitHook(ctx, hook, reason)
}

// Test runs a shell command beside an app of the given build. Its output goes to the host's log.
func (r *Run) Test(ctx context.Context, build, script string) error {
	if build != r.build {
		return failure(lifecycle.TestFailed, "the host runs build %.12s, and not the one under test", r.build)
	}
	r.tally.reached.Store(true)
	command := r.command(nil)
	command.Args = []string{"/bin/sh", "-c", script}
	test, err := r.startChild("test", command)
	if err != nil {
		return fault.New(fault.Unavailable, "the test did not start: %w", err)
	}
	defer test.output.Close()
	defer func() { _ = test.Kill() }() // it has exited, unless it was cut short
	err = r.awaitHook(ctx, test, lifecycle.TestFailed)
	if r.alive.Err() != nil {
		return fault.New(fault.Unavailable, "the host stopped during the test")
	}
	if failed, ok := errors.AsType[lifecycle.Failure](err); ok {
		failed.Reason = lifecycle.TestFailed
		return failed
	}
	return err
}

func (r *Run) awaitHook(ctx context.Context, hook *child, reason lifecycle.Reason) error {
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
