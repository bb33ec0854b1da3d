package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"torpor/internal/core/fault"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
	"torpor/internal/storage/image"
)

// inScratch gives use a node in a temporary folder, which it removes afterwards.
// Closing the node is up to use.
func inScratch(ctx context.Context, opts *options, purpose string, use func(n *node, scratch string) error) error {
	scratch, err := os.MkdirTemp("", "torpor-"+purpose+"-")
	if err != nil {
		return err
	}
	opts.data, opts.logLevel = filepath.Join(scratch, "node"), slog.LevelError
	// Such a node runs one app, on data that is thrown away.
	opts.allowNoIsolation = true
	n, err := start(ctx, opts, opts.logger())
	if err == nil {
		err = use(n, scratch)
	}
	return errors.Join(err, disk.RemoveAll(scratch))
}

// deploy starts to roll a build out to a new host.
func (n *node) deploy(ctx context.Context, source *build.Source, host string) (wire.Rollout, error) {
	if err := errors.Join(n.upload(ctx, source), source.Close()); err != nil {
		return wire.Rollout{}, err
	}
	started, err := n.service.Deploy(ctx, source.Config.Name, wire.Deploy{Build: source.ID, Host: host})
	for _, left := range source.LeftOut {
		if left.Rule == build.ByDefault && left.Path != ".git" {
			started.Warnings = append(started.Warnings, fmt.Sprintf("%s is left out of the build; to keep it, add the line !%[1]s to .torporignore", left.Path))
		}
	}
	return started, err
}

// upload completes a source with its image, if it has one, and gives the node all of it.
func (n *node) upload(ctx context.Context, source *build.Source) error {
	if reason := n.noImages(); reason != "" && source.Config.HasImage() {
		return fault.New(fault.Conflict, "this machine cannot run images: %s", reason)
	}
	if err := image.AddTo(ctx, source, image.Target{Architecture: runtime.GOARCH, Limits: n.builds.Limits()}, nil); err != nil {
		return err
	}
	upload, packer := io.Pipe()
	var writing sync.WaitGroup
	writing.Go(func() { packer.CloseWithError(source.WriteUpload(packer, source.Manifest().Contents(), nil)) })
	defer writing.Wait()
	_, err := n.storeJobs.PutFiles(ctx, source.Config.Name, source.ID, upload)
	return errors.Join(err, upload.Close())
}

// awaitRollout returns once the build has passed its probe, or with the app's last output.
func (n *node) awaitRollout(ctx context.Context, source *build.Source) error {
	after, err := n.cluster.Await(ctx, func(s *state.State) bool {
		app, _ := s.App(source.Config.Name)
		return !app.Rollout.Active()
	})
	if err != nil {
		return err
	}
	app, err := after.App(source.Config.Name)
	if err == nil && app.Rollout.Phase == rollout.Failed {
		return fault.New(fault.DeployFailed, "%s", app.Rollout.Message)
	}
	return err
}
