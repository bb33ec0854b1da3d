package catalog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"slices"

	"torpor/internal/core/fault"
	"torpor/internal/storage/store"
)

var (
	// ErrNoBuild says that no upload of a build was finished.
	ErrNoBuild = fault.New(fault.NotFound, "the store does not have this build")

	errSwept = fault.New(fault.Unavailable, "this copy of the build was removed from the store while it was read; try again")
)

func (c *Catalog) findBuild(ctx context.Context, id string) (a *attempt, whole summary, err error) {
	folder, err := buildFolder(id)
	if err != nil {
		return nil, whole, err
	}
	// A listing beside a sweep can show half of an attempt, and miss the one that
	// replaces it. A second listing shows the replacement.
	for range 2 {
		var all []*attempt
		all, err = c.attempts(ctx, folder)
		if err != nil {
			return nil, whole, err
		}
		a, whole, err = c.newestWhole(ctx, all)
		if len(all) == 0 || !noneWhole(err) {
			break
		}
	}
	return a, whole, err
}

// HasBuild reports whether a build is finished and has all its parts.
func (c *Catalog) HasBuild(ctx context.Context, id string) (bool, error) {
	_, _, err := c.findBuild(ctx, id)
	if noneWhole(err) {
		return false, nil
	}
	return err == nil, err
}

// OpenBuild streams the newest finished upload of a build, or gives ErrNoBuild.
// The checksum is verified only when Read returns io.EOF.
func (c *Catalog) OpenBuild(ctx context.Context, id string) (*Download, error) {
	a, whole, err := c.findBuild(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("open the build %.140q: %w", id, err)
	}
	return c.open(ctx, a, whole), nil
}

// HasPlainBuild reports whether a build has a finished upload in PlainFormat.
func (c *Catalog) HasPlainBuild(ctx context.Context, id string) (bool, error) {
	folder, err := buildFolder(id)
	if err != nil {
		return false, err
	}
	all, err := c.attempts(ctx, folder)
	return slices.ContainsFunc(all, func(a *attempt) bool { return a.done && a.scope == "" }), err
}

func (c *Catalog) open(ctx context.Context, a *attempt, whole summary) *Download {
	return &Download{ctx: ctx, catalog: c, folder: a.folder, want: whole, sum: sha256.New()}
}

// Download reads one upload of a build.
type Download struct {
	ctx     context.Context
	catalog *Catalog
	folder  string
	want    summary
	next    int
	part    io.ReadCloser
	sum     hash.Hash
	err     error
}

// Format says whether the download is an archive or a manifest.
func (d *Download) Format() BuildFormat { return d.want.Format }

func (d *Download) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && d.err == nil {
		if d.part == nil {
			d.err = d.advance()
			continue
		}
		n, d.err = d.part.Read(p)
		if d.want.Format == PlainFormat {
			d.sum.Write(p[:n])
		}
		if errors.Is(d.err, io.EOF) {
			d.err, d.part = d.part.Close(), nil
		}
	}
	return n, d.err
}

// advance opens the next part. After the last part it verifies the checksum.
func (d *Download) advance() error {
	if d.next == d.want.Parts {
		if hex.EncodeToString(d.sum.Sum(nil)) != d.want.SHA256 {
			return damagedBuild(d.folder, "its content fails its checksum")
		}
		return io.EOF
	}
	part, err := d.catalog.store.Get(d.ctx, d.folder+partName(d.next), 0, -1)
	if errors.Is(err, store.ErrNotFound) {
		if _, err := store.Read(d.ctx, d.catalog.store, d.folder+doneName, 0, 0); errors.Is(err, store.ErrNotFound) {
			return errSwept
		}
		return damagedBuild(d.folder, "part "+partName(d.next)+" is missing")
	}
	if err == nil && d.want.Format == FilesFormat {
		part, err = d.decode(part)
	}
	if err == nil {
		d.part = part
		d.next++
	}
	return err
}

// decode reads and closes the next part, and returns its content.
func (d *Download) decode(part io.ReadCloser) (io.ReadCloser, error) {
	stored, err := io.ReadAll(io.LimitReader(part, maxStoredPart))
	err = errors.Join(err, part.Close())
	if err != nil {
		return nil, err
	}
	d.sum.Write(stored)
	plain, err := d.catalog.decodePart(d.folder+partName(d.next), stored)
	return io.NopCloser(bytes.NewReader(plain)), err
}

// Close ends the download.
func (d *Download) Close() error {
	part := d.part
	d.part, d.err = nil, fs.ErrClosed
	if part == nil {
		return nil
	}
	return part.Close()
}
