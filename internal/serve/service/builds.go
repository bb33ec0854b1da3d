package service

import (
	"context"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"torpor/internal/core/buildid"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/network/codec"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
)

// Build implements api.Backend. It knows only builds that are deployed, since any other may be swept at any time.
func (s *Service) Build(ctx context.Context, id string) (wire.Build, error) {
	now := s.Cluster.State()
	deployed, ok := now.HasContent(id)
	if !ok || !grantOf(ctx).ReachesApp(deployed.Config.Name) {
		return wire.Build{}, fault.New(fault.NotFound, "no build %.80q is deployed", id)
	}
	if err := s.StoreJobs.CheckStored(ctx, id); err != nil {
		return wire.Build{}, err
	}
	app, err := now.App(deployed.Config.Name)
	if latest, found := now.LatestOf(app, id); found {
		deployed = latest
	}
	return buildView(deployed), err
}

// PutBuild implements api.Backend.
func (s *Service) PutBuild(ctx context.Context, id string, archive io.Reader) (wire.Build, error) {
	info, err := s.StoreJobs.PutBuild(ctx, id, archive, func(app string) error {
		_, err := appName(ctx, app)
		return err
	})
	return buildView(buildOf(info)), err
}

// BuildTarget implements api.Backend.
func (s *Service) BuildTarget(ctx context.Context, forImage bool) (target wire.BuildTarget, err error) {
	limits := s.StoreJobs.BuildLimits()
	target = wire.BuildTarget{ByFile: s.StoreJobs.StoresByFile(), MaxBytes: limits.Bytes, MaxFiles: limits.Files}
	if forImage {
		target.Architecture, err = s.StoreJobs.ImageArchitecture(ctx)
	}
	return target, err
}

// MissingContents implements api.Backend.
func (s *Service) MissingContents(ctx context.Context, spelling, id string, manifest io.Reader) (wire.MissingContents, error) {
	name, err := s.uploadsApp(ctx, spelling)
	if err != nil {
		return wire.MissingContents{}, err
	}
	contents, err := s.StoreJobs.MissingContents(ctx, name, id, manifest)
	var missing wire.MissingContents
	for _, content := range contents {
		missing.Hashes = append(missing.Hashes, content.Hash.String())
	}
	return missing, err
}

// PutFiles implements api.Backend.
func (s *Service) PutFiles(ctx context.Context, spelling, id string, upload io.Reader) (wire.Build, error) {
	name, err := s.uploadsApp(ctx, spelling)
	if err != nil {
		return wire.Build{}, err
	}
	info, err := s.StoreJobs.PutFiles(ctx, name, id, upload)
	return buildView(buildOf(info)), err
}

// uploadsApp is appName for an upload, which would be in vain if the app's account does not exist.
func (s *Service) uploadsApp(ctx context.Context, spelling string) (string, error) {
	name, err := appName(ctx, spelling)
	if err != nil {
		return "", err
	}
	return name, s.Cluster.State().HasAccount(names.AccountOf(name))
}

func buildOf(info build.Info) *state.Build {
	return &state.Build{ID: buildid.New(info.ID, ""), Config: info.Config, Files: info.Files, Bytes: info.Bytes}
}

// contentOf returns a full id as it is, and completes the start of one of an app's builds.
func contentOf(now *state.State, name, prefix string) (string, error) {
	if build.CheckID(prefix) == nil {
		return prefix, nil
	}
	app, _ := now.App(name) // an app that does not exist has no builds
	content := ""
	for _, id := range app.Builds {
		if prefix == "" || !strings.HasPrefix(id.Content(), prefix) {
			continue
		}
		if content != "" && content != id.Content() {
			return "", fault.New(fault.Invalid, "more than one build starts with %q; give more of its id", prefix)
		}
		content = id.Content()
	}
	if content == "" {
		return "", fault.New(fault.NotFound, "%s has no build %.80q; see: torpor build list %[1]s", names.ShortApp(name), prefix)
	}
	return content, nil
}

// uploaded returns a build that the caller may give to an app. A build that the app has keeps its date, and its label unless it is given another.
func (s *Service) uploaded(ctx context.Context, spelling, prefix, label string) (state.Build, error) {
	name, err := appName(ctx, spelling)
	if err != nil {
		return state.Build{}, err
	}
	if !utf8.ValidString(label) || utf8.RuneCountInString(label) > wire.MaxLabel || strings.ContainsFunc(label, unicode.IsControl) {
		return state.Build{}, fault.New(fault.Invalid, "a label is one line of at most %d characters", wire.MaxLabel)
	}
	id, err := contentOf(s.Cluster.State(), name, prefix)
	if err != nil {
		return state.Build{}, err
	}
	info, err := s.StoreJobs.Build(ctx, id)
	if err != nil {
		return state.Build{}, err
	}
	if !grantOf(ctx).ReachesApp(info.Config.Name) {
		return state.Build{}, grantOf(ctx).Outside()
	}
	if info.Config.Name != name {
		return state.Build{}, fault.New(fault.Invalid, "build %s is of the app %s, not of %s", info.ID, names.ShortApp(info.Config.Name), names.ShortApp(name))
	}
	if err := s.checkPlatform(ctx, info); err != nil {
		return state.Build{}, err
	}
	return dated(s.Cluster.State(), *buildOf(info), label), nil
}

func (s *Service) checkPlatform(ctx context.Context, info build.Info) error {
	if !info.Config.HasImage() {
		return nil
	}
	architecture, err := s.StoreJobs.ImageArchitecture(ctx)
	if has := info.Config.Image.Architecture; err == nil && has != architecture {
		return fault.New(fault.InvalidBuild, "the image of build %.12s is for linux/%.40s, and the nodes are linux/%s", info.ID, has, architecture)
	}
	return err
}

func dated(now *state.State, b state.Build, label string) state.Build {
	// A deploy that asks for nothing new must go on while a member is too old to read a date.
	withDate := state.Deploy{Build: state.Build{DeployedAt: time.Now().UTC().Truncate(time.Second)}}
	if codec.CheckReadable(now, codec.Entry{Command: withDate}) == nil {
		b.DeployedAt = withDate.Build.DeployedAt
	}
	app, _ := now.App(b.Config.Name) // an app that does not exist has no builds
	if earlier, found := now.LatestOf(app, b.ID.Content()); found {
		b.Label = earlier.Label
		if !earlier.DeployedAt.IsZero() {
			b.DeployedAt = earlier.DeployedAt
		}
	}
	if label != "" {
		b.Label = label
	}
	return b
}

// EraseBuild implements api.Backend. Given a full id, it also erases a build that the app no longer names, or never did.
func (s *Service) EraseBuild(ctx context.Context, spelling, prefix string) (wire.Erasure, error) {
	name, err := appName(ctx, spelling)
	if err != nil {
		return wire.Erasure{}, err
	}
	id, err := contentOf(s.Cluster.State(), name, prefix)
	if err != nil {
		return wire.Erasure{}, err
	}
	// A build that another node has just deployed must be refused, not taken for one that nothing names.
	now, err := s.Cluster.Sync(ctx)
	if err != nil {
		return wire.Erasure{}, err
	}
	deployed, named := now.HasContent(id)
	named = named && deployed.Config.Name == name
	if named {
		if _, err := s.catalog(ctx, state.EraseBuild{App: name, Content: id}); err != nil {
			return wire.Erasure{}, err
		}
	}
	erasure, err := s.StoreJobs.EraseBuild(ctx, name, id)
	if err != nil {
		return wire.Erasure{}, fault.New(fault.Unavailable, "the app no longer has the build, but not every copy is erased:\n%w\nrepeat with: torpor build erase %s %s", err, names.ShortApp(name), id)
	}
	if !named && !erasure.Found {
		return wire.Erasure{}, fault.New(fault.NotFound, "no store, and no node that is up, has a build %s of %s; see: torpor build list %[2]s", id, names.ShortApp(name))
	}
	return wire.Erasure{Build: id, App: names.ShortApp(name), NodesDown: erasure.Down}, nil
}

func buildView(b *state.Build) wire.Build {
	return wire.Build{
		ID: b.ID.Content(), App: names.ShortApp(b.Config.Name), Files: b.Files, Bytes: b.Bytes,
		Label: b.Label, Image: b.Config.Image.Ref, Digest: b.Config.Image.Digest, DeployedAt: optional(b.DeployedAt),
	}
}
