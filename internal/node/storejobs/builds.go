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

// PutBuild checks an archive, and keeps it in this node's cache and in its region's store.
func (s *Runner) PutBuild(ctx context.Context, id string, archive io.Reader) (info build.Info, err error) {
	if err := build.CheckID(id); err != nil {
		return info, err
	}
	err = s.upload(ctx, id, func(w io.Writer) error {
		stored := &storeWriter{to: w}
		copied := io.TeeReader(archive, stored)
		info, err = s.cfg.Builds.Put(id, copied)
		if err == nil {
			_, err = io.CopyN(io.Discard, copied, 1<<20) // the archive's trailer
		}
		if stored.err != nil || errors.Is(err, io.EOF) {
			return stored.err
		}
		return err
	})
	if fault.CodeOf(err) == fault.Unavailable {
		err = fault.New(fault.StoreUnavailable, "the build was not stored: %w", err)
	}
	return info, err
}

// storeWriter keeps the store's failure from being taken for a bad archive.
type storeWriter struct {
	to  io.Writer
	err error
}

func (w *storeWriter) Write(p []byte) (n int, err error) {
	n, w.err = w.to.Write(p)
	return n, w.err
}

func (s *Runner) upload(ctx context.Context, id string, fill func(io.Writer) error) error {
	format := buildFormat(s.cfg.Cluster.State().Nodes())
	upload, err := s.catalog.NewUpload(ctx, id, format)
	if err != nil {
		return err
	}
	defer upload.Abort()
	if format == catalog.EncryptedFormat {
		err = fillUnzipped(upload, fill)
	} else {
		err = fill(upload)
	}
	if err != nil {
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
		return rpc.Nothing{}, s.download(ctx, id, func(archive io.Reader) error {
			_, err := s.cfg.Builds.Put(id, archive)
			return err
		})
	})
	return err
}

// download gives use a build's archive from the first store that has it whole, this region's first.
func (s *Runner) download(ctx context.Context, id string, use func(io.Reader) error) error {
	sources := []*catalog.Catalog{s.catalog}
	for region := range s.cfg.Cluster.State().Regions() {
		if region.Name != s.cfg.Region && len(s.cfg.Cluster.State().StoreNodes(region.Name)) > 0 {
			sources = append(sources, catalog.New(s.RemoteStore(region.Name), s.cfg.Key))
		}
	}
	failure := fault.New(fault.NotFound, "no store has build %s; deploy it again", id)
	for _, source := range sources {
		archive, err := source.OpenBuild(ctx, id)
		if err == nil {
			err = errors.Join(use(archive), archive.Close())
			if err == nil {
				return nil
			}
		}
		if !errors.Is(err, catalog.ErrNoBuild) {
			failure = fault.New(fault.StoreUnavailable, "fetch build %s: %w", id, err)
		}
	}
	return failure
}
