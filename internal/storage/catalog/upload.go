package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"slices"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/ident"
)

const abortTimeout = 10 * time.Second

var errUploadOver = errors.New("the upload is over")

// Upload is one attempt to store a build. It keeps one part in memory, and is
// not safe for concurrent use. After an error, every call fails.
type Upload struct {
	ctx     context.Context
	catalog *Catalog
	build   string // the build's folder
	folder  string
	format  BuildFormat
	pending []byte
	sent    []string
	size    int64
	sum     hash.Hash
	err     error
	// published says that the last object may have been written, so readers may rely on the attempt.
	published bool
}

// NewUpload begins an attempt in PlainFormat, without any store call. End it with Commit or Abort.
func (c *Catalog) NewUpload(ctx context.Context, id string) (*Upload, error) {
	return c.newUpload(ctx, id, PlainFormat, "")
}

func (c *Catalog) newUpload(ctx context.Context, id string, format BuildFormat, scope string) (*Upload, error) {
	build, err := buildFolder(id)
	if err != nil {
		return nil, err
	}
	folder := fmt.Sprintf("%s%013d-%s%s/", build, time.Now().UnixMilli(), scope, ident.New())
	return &Upload{ctx: ctx, catalog: c, build: build, folder: folder, format: format, sum: sha256.New()}, nil
}

func (u *Upload) Write(p []byte) (written int, err error) {
	for u.err == nil && written < len(p) {
		n := min(len(p)-written, partSize-len(u.pending))
		u.pending = append(u.pending, p[written:][:n]...)
		written += n
		if len(u.pending) == partSize {
			u.err = u.send()
		}
	}
	return written, u.err
}

func (u *Upload) send() error {
	name := partName(len(u.sent))
	u.sent = append(u.sent, name) // even a failed write may land
	stored := u.pending
	if u.format == FilesFormat {
		stored = u.catalog.encodePart(u.folder+name, u.pending)
	}
	u.sum.Write(stored)
	u.size += int64(len(stored))
	err := u.catalog.store.Put(u.ctx, u.folder+name, stored)
	u.pending = u.pending[:0]
	return err
}

// Commit makes the build readable.
func (u *Upload) Commit() error {
	if u.err != nil {
		return u.err
	}
	err := u.finish()
	u.err, u.pending = errors.Join(errUploadOver, err), nil
	return err
}

// flush stores what has been written so far.
func (u *Upload) flush() error {
	if len(u.pending) == 0 {
		return nil
	}
	return u.send()
}

func (u *Upload) finish() error {
	if err := u.flush(); err != nil {
		return err
	}
	whole := summary{Format: u.format, Parts: len(u.sent), Size: u.size, SHA256: hex.EncodeToString(u.sum.Sum(nil))}
	data, err := json.Marshal(whole)
	if err != nil {
		return err
	}
	u.published = true
	if err := u.catalog.store.Put(u.ctx, u.folder+doneName, append(data, '\n')); err != nil {
		return err
	}
	// A sweep may have taken a slow upload for an abandoned one, and removed its parts.
	all, err := u.catalog.attempts(u.ctx, u.build)
	if err != nil || slices.ContainsFunc(all, func(a *attempt) bool { return a.folder == u.folder && a.done && a.matches(whole) }) {
		return err
	}
	u.published = false
	u.Abort()
	return fault.New(fault.Unavailable, "part of %s left the store while the rest was uploaded; try again", u.folder)
}

// Abort removes what it can of the attempt, even if the context is over. It
// leaves an attempt that Commit may have finished, so Abort can be deferred.
func (u *Upload) Abort() {
	u.err, u.pending = errUploadOver, nil
	if u.published || len(u.sent) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortTimeout)
	defer cancel()
	_ = u.catalog.removeAttempt(ctx, u.folder, u.sent) // a sweep removes what this cannot
	u.sent = nil
}
