package storejobs

import (
	"context"
	"errors"
	"io"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/build"
	"torpor/internal/storage/catalog"
)

const (
	// UploadGrace keeps a build that has been uploaded but not yet deployed.
	UploadGrace = time.Hour
	// fetchTimeout bounds one download of a build, which goes on if those who wait for it leave.
	fetchTimeout = 30 * time.Minute
)

// PutBuild checks an archive, and keeps it in this node's cache and in its region's store, unless admit refuses its app.
func (s *Runner) PutBuild(ctx context.Context, id string, archive io.Reader, admit func(app string) error) (build.Info, error) {
	info, err := s.cfg.Builds.Put(id, archive, admit)
	if err != nil {
		return info, err
	}
	return info, notStored(s.storeCached(ctx, id))
}

func notStored(err error) error {
	if fault.CodeOf(err) == fault.Unavailable {
		return fault.New(fault.StoreUnavailable, "the build was not stored: %w", err)
	}
	return err
}

// MissingContents reads the manifest of an app's build, and returns the contents that PutFiles must be sent.
func (s *Runner) MissingContents(ctx context.Context, app, id string, body io.Reader) ([]build.Content, error) {
	upload, err := s.cfg.Builds.OpenUpload(app, id, body)
	if err != nil {
		return nil, err
	}
	missing, err := s.catalog.Missing(ctx, upload.Manifest)
	return missing, notStored(err)
}

// PutFiles is PutBuild for a manifest and those of its contents that the app's earlier builds lack.
func (s *Runner) PutFiles(ctx context.Context, app, id string, body io.Reader) (build.Info, error) {
	upload, err := s.cfg.Builds.OpenUpload(app, id, body)
	if err != nil {
		return build.Info{}, err
	}
	m := upload.Manifest
	if !m.FitsArchive() && !s.StoresByFile() {
		return build.Info{}, build.ErrNeedsUpgrade
	}
	info, err := s.assemble(ctx, id, m, s.catalog, upload.Each)
	if err != nil {
		return info, notStored(err)
	}
	return info, notStored(s.store(ctx, id, m))
}

// assemble puts a build in the cache. Its contents come from the app's other builds there, then from sent, and last from a store.
func (s *Runner) assemble(ctx context.Context, id string, m *build.Manifest, from *catalog.Catalog, sent func(add func(build.Content, io.Reader) error) error) (build.Info, error) {
	draft, err := s.cfg.Builds.Begin(id, m)
	if err != nil {
		return build.Info{}, err
	}
	defer draft.Discard()
	if sent != nil {
		if err := sent(draft.Add); err != nil {
			return build.Info{}, err
		}
	}
	if err := from.Supply(ctx, m.App, draft); err != nil {
		return build.Info{}, err
	}
	return draft.Install()
}

func (s *Runner) storeCached(ctx context.Context, id string) error {
	m, err := s.cfg.Builds.Manifest(id)
	if err != nil {
		return err
	}
	return s.store(ctx, id, m)
}

// store copies a build from the cache to this region's store.
func (s *Runner) store(ctx context.Context, id string, m *build.Manifest) error {
	if s.StoresByFile() {
		return s.catalog.PutFiles(ctx, id, m, s.cfg.Builds.Contents(id, m))
	}
	upload, err := s.catalog.NewUpload(ctx, id)
	if err != nil {
		return err
	}
	defer upload.Abort()
	if err := s.cfg.Builds.Archive(id, upload); err != nil {
		return err
	}
	return upload.Commit()
}

// Build describes a build that can be deployed, and fetches it if it must.
func (s *Runner) Build(ctx context.Context, id string) (build.Info, error) {
	if err := s.Fetch(ctx, id); err != nil {
		return build.Info{}, err
	}
	return s.cfg.Builds.Get(id)
}

// CheckStored fetches a deployed build. It gives NotFound if this region's store needs some of the build's files again,
// even if this node has them, so that a deploy uploads the build.
func (s *Runner) CheckStored(ctx context.Context, id string) error {
	// The fetch comes first, since it may be what finds the damage.
	_, err := s.Build(ctx, id)
	// A store that cannot tell does not stop the deploy of a build that this node has.
	if needed, _ := s.catalog.NeedsRepair(ctx, id); needed {
		return fault.New(fault.NotFound, "the store has lost files of build %s; deploy it again", id)
	}
	return err
}

// Fetch puts a build in this node's cache, unless it is there.
func (s *Runner) Fetch(ctx context.Context, id string) error {
	if s.cfg.Builds.Has(id) {
		return nil
	}
	if build.CheckID(id) != nil {
		_, err := s.cfg.Builds.Get(id)
		return err
	}
	_, err := s.fetches.Next(ctx, id, func() (rpc.Nothing, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
		defer cancel()
		if s.cfg.Builds.Has(id) {
			return rpc.Nothing{}, nil
		}
		err := s.download(ctx, id)
		s.fetched.count(err)
		return rpc.Nothing{}, err
	})
	return err
}

// download fetches a build from the first store that has it whole, this region's first.
func (s *Runner) download(ctx context.Context, id string) error {
	sources := []*catalog.Catalog{s.catalog}
	for region := range s.cfg.Cluster.State().Regions() {
		if region.Name != s.cfg.Region && len(s.cfg.Cluster.State().StoreNodes(region.Name)) > 0 {
			sources = append(sources, catalog.New(s.RemoteStore(region.Name), s.cfg.Key))
		}
	}
	failure := fault.New(fault.NotFound, "no store has build %s; deploy it again", id)
	for _, source := range sources {
		err := s.downloadFrom(ctx, source, id)
		if err == nil {
			return nil
		}
		if !errors.Is(err, catalog.ErrNoBuild) {
			failure = fault.New(fault.StoreUnavailable, "fetch build %s: %w", id, err)
		}
	}
	return failure
}

func (s *Runner) downloadFrom(ctx context.Context, source *catalog.Catalog, id string) error {
	body, err := source.OpenBuild(ctx, id)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if body.Format() == catalog.PlainFormat {
		_, err := s.cfg.Builds.Put(id, body, build.AnyApp)
		return err
	}
	m, err := body.Manifest(s.cfg.Builds.Limits())
	if err != nil {
		return err
	}
	if m.ID() != id {
		return fault.New(fault.DataDamaged, "the store has another build under this id; deploy it again")
	}
	_, err = s.assemble(ctx, id, m, source, nil)
	if fault.CodeOf(err) == fault.Stale {
		// The manifest alone is as good as no build: a deploy stores the contents again.
		return catalog.ErrNoBuild
	}
	return err
}

// Root implements admission.Builds.
func (s *Runner) Root(ctx context.Context, build string, image bool) (string, error) {
	err := s.Fetch(ctx, build)
	if image {
		return s.cfg.Builds.ImageRoot(build), err
	}
	return s.cfg.Builds.Path(build), err
}
