// Package image reads a container image from a registry, an archive or a folder, and flattens it into a build.
package image

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"torpor/internal/core/fault"
	"torpor/internal/storage/build"
)

// Target is what the nodes take.
type Target struct {
	// Architecture is spelled as GOARCH is.
	Architecture string
	Limits       build.Limits
}

// Progress is told how many of an image's layers have been read, and the size of their files so far.
type Progress func(layer, layers int, bytes int64)

// AddTo completes a source with the image that its configuration names, if it names one. The image's
// files stay in a temporary file until the source is closed. A nil progress is told nothing.
func AddTo(ctx context.Context, source *build.Source, target Target, progress Progress) error {
	if !source.Config.HasImage() {
		return nil
	}
	flat, contents, err := read(ctx, source.ImageRef(), target, progress)
	switch code := fault.CodeOf(err); {
	case err == nil:
		return source.AddImage(flat, contents)
	case ctx.Err() != nil:
		return fault.New(fault.Cancelled, "interrupted while the image was read; nothing was changed")
	case code == fault.Internal:
		return fault.New(fault.InvalidBuild, "the image %.200s: %w", source.Config.Image.Ref, err)
	default:
		return fault.New(code, "the image %.200s: %w", source.Config.Image.Ref, err)
	}
}

func read(ctx context.Context, ref build.ImageRef, target Target, progress Progress) (*build.Image, *spool, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	opened, digest, err := open(ctx, ref, target.Architecture)
	if err != nil {
		return nil, nil, explain(err)
	}
	file, err := opened.ConfigFile()
	if err != nil {
		return nil, nil, explain(err)
	}
	if file.OS != "linux" || file.Architecture != target.Architecture {
		return nil, nil, wrongPlatform([]string{file.OS + "/" + file.Architecture}, target.Architecture)
	}
	contents, err := newSpool()
	if err != nil {
		return nil, nil, err
	}
	files, err := flatten(ctx, opened, file.RootFS.DiffIDs, newTree(contents, target.Limits), progress)
	if err == nil {
		err = contents.flush()
	}
	if err != nil {
		return nil, nil, errors.Join(explain(err), contents.Close())
	}
	return &build.Image{Settings: settingsOf(file, digest), Files: files}, contents, nil
}

func wrongPlatform(has []string, architecture string) error {
	return fmt.Errorf("it is for %.300s, and the nodes are linux/%s; build it with --platform linux/%[2]s", joinOrNothing(has), architecture)
}

func settingsOf(file *v1.ConfigFile, digest v1.Hash) build.Settings {
	c := file.Config
	return build.Settings{
		Digest: digest.String(), Architecture: file.Architecture, Command: slices.Concat(c.Entrypoint, c.Cmd), Env: c.Env,
		WorkDir: c.WorkingDir, User: c.User, StopSignal: c.StopSignal,
		Ports: slices.Sorted(maps.Keys(c.ExposedPorts)), Volumes: slices.Sorted(maps.Keys(c.Volumes)),
	}
}
