package catalog

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"torpor/internal/core/fault"
	"torpor/internal/storage/build"
)

// maxBases is how many of an app's latest builds a new one may share contents with.
const maxBases = 4

// readManifest reads the manifest of a finished attempt.
func (c *Catalog) readManifest(ctx context.Context, a *attempt) (*build.Manifest, error) {
	whole, err := c.summaryOf(ctx, a)
	if err != nil {
		return nil, err
	}
	body := c.open(ctx, a, whole)
	defer func() { _ = body.Close() }()
	return body.Manifest(build.NoLimits)
}

// knownBuild is the contents of an attempt's manifest.
type knownBuild struct {
	folder   string
	contents []build.Content
}

// contentsOf returns a list that must not be changed.
func (c *Catalog) contentsOf(ctx context.Context, a *attempt) ([]build.Content, error) {
	if last := c.lastBuild.Load(); last != nil && last.folder == a.folder {
		return last.contents, nil
	}
	m, err := c.readManifest(ctx, a)
	if err != nil {
		return nil, err
	}
	known := &knownBuild{a.folder, slices.Collect(m.EachContent())}
	c.lastBuild.Store(known)
	return known.contents, nil
}

// Manifest reads all of a download in FilesFormat.
func (d *Download) Manifest(limits build.Limits) (*build.Manifest, error) {
	buffered := bufio.NewReader(d)
	m, err := build.DecodeManifest(buffered, limits)
	if err == nil {
		_, err = io.Copy(io.Discard, buffered)
	}
	if d.err != nil && !errors.Is(d.err, io.EOF) {
		return nil, d.err
	}
	return m, err
}

// Missing returns the contents of a build that the store lacks, or has only in marked packs or for builds that it may soon lose.
func (c *Catalog) Missing(ctx context.Context, m *build.Manifest) ([]build.Content, error) {
	scope, contents := scopeOf(m.App), m.Contents()
	byScope, err := c.attemptsByScope(ctx)
	if err != nil {
		return nil, err
	}
	bases := slices.DeleteFunc(byScope[scope], func(a *attempt) bool { return !a.done })
	if len(bases) == 0 {
		return contents, nil
	}
	x, err := c.index(ctx, scope)
	if err != nil {
		return nil, err
	}
	// A sweep may be about to delete a packed content that no build has.
	unproven := make(map[build.Content]bool, len(contents))
	for _, content := range contents {
		if x.hasSound(content) {
			unproven[content] = true
		}
	}
	packed := maps.Clone(unproven)
	slices.SortFunc(bases, func(a, b *attempt) int { return b.began.Compare(a.began) })
	for _, base := range bases[:min(len(bases), maxBases)] {
		if len(unproven) == 0 {
			break
		}
		earlier, err := c.contentsOf(ctx, base)
		if vanishedOrDamaged(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, content := range earlier {
			delete(unproven, content)
		}
	}
	return slices.DeleteFunc(contents, func(content build.Content) bool { return packed[content] && !unproven[content] }), nil
}

// PutFiles stores a build in FilesFormat. It calls write for each content that the store lacks;
// write must fail if it gave other bytes.
//
// The manifest goes first, as an unfinished attempt. A sweep that sees one leaves the app's packs alone.
// A sweep that does not has seen the builds that Missing then finds, and none of the packs that are written here.
func (c *Catalog) PutFiles(ctx context.Context, id string, m *build.Manifest, write func(build.Content, io.Writer) error) error {
	if c.key.IsZero() {
		return fault.New(fault.Unavailable, "cannot write the build %s: this node has no cluster key", id)
	}
	scope := scopeOf(m.App)
	upload, err := c.newUpload(ctx, id, FilesFormat, scope)
	if err != nil {
		return err
	}
	defer upload.Abort()
	if err := m.Encode(upload); err != nil {
		return err
	}
	if err := upload.flush(); err != nil {
		return err
	}
	missing, err := c.Missing(ctx, m)
	if err != nil {
		return err
	}
	packs := c.newPacker(ctx, scope)
	if err := packs.finish(packContents(packs, missing, write)); err != nil {
		return err
	}
	c.lastBuild.Store(&knownBuild{upload.folder, slices.Collect(m.EachContent())})
	return upload.Commit()
}

func packContents(packs *packer, contents []build.Content, write func(build.Content, io.Writer) error) error {
	cutter := pieceCutter{packs: packs}
	for _, content := range contents {
		// Pieces are known by their content's hash, and are packed before a long content ends. So it is checked first.
		if content.Size > pieceSize {
			if err := write(content, io.Discard); err != nil {
				return err
			}
		}
		cutter.next = piece{content: content}
		if err := write(content, &cutter); err != nil {
			return err
		}
		if err := cutter.emit(); err != nil {
			return err
		}
	}
	return nil
}

// pieceCutter cuts a content into pieces as it is written.
type pieceCutter struct {
	packs   *packer
	next    piece
	pending []byte
}

func (w *pieceCutter) Write(p []byte) (written int, err error) {
	for written < len(p) {
		if len(w.pending) == pieceSize {
			if err := w.emit(); err != nil {
				return written, err
			}
		}
		n := min(len(p)-written, pieceSize-len(w.pending))
		w.pending = append(w.pending, p[written:][:n]...)
		written += n
	}
	return written, nil
}

func (w *pieceCutter) emit() error {
	err := w.packs.add(w.next, w.pending)
	w.next.number++
	w.pending = w.pending[:0]
	return err
}
