package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/fault"
)

const (
	probeFolder    = "probes/"
	cleanupTimeout = 5 * time.Second
)

// Check tests that the store does what Torpor relies on, under a random prefix
// that it empties afterwards. Any number of nodes may run Check at once.
func Check(ctx context.Context, s Store) error {
	p := &probe{s: s, prefix: probeFolder + strings.ToLower(rand.Text()) + "/"}
	// A listing comes first: its errors are the most telling, and some servers
	// answer a write to a missing bucket by making the bucket.
	for _, step := range []func(context.Context) error{p.startEmpty, p.write, p.readRanges, p.list, p.remove} {
		if err := step(ctx); err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
			defer cancel()
			_ = s.Delete(ctx, p.keys...) // the first error is the one that helps
			return fault.New(fault.Unavailable, "the store failed its self-test: %w", err)
		}
	}
	return nil
}

type probe struct {
	s      Store
	prefix string
	keys   []string // every key that may exist, sorted
}

const probeText = "0123456789"

// unfit is the error for a store that lacks a guarantee that Torpor needs.
func unfit(problem string) error {
	return fmt.Errorf("%s; use a strongly consistent S3 store with no cache in front of it, or a directory", problem)
}

func (p *probe) startEmpty(ctx context.Context) error {
	if err := p.expectListing(ctx, "", nil, "a listing shows objects from outside its prefix"); err != nil {
		return err
	}
	// Asking before the write also exposes a store that caches "not found".
	return p.expectMissing(ctx, p.prefix+"c", "a key that was never written can be read")
}

func (p *probe) write(ctx context.Context) error {
	for _, name := range []string{"c", "a", "b/a"} {
		key := p.prefix + name
		p.keys = append(p.keys, key)
		slices.Sort(p.keys)
		if err := p.s.Put(ctx, key, []byte(probeText)); err != nil {
			return err
		}
		if err := p.expectListing(ctx, "", p.keys, "its listing is stale: it lacks an object that was just written"); err != nil {
			return err
		}
	}
	return p.expectText(ctx, 0, -1, probeText, "an object does not read back as it was just written")
}

func (p *probe) readRanges(ctx context.Context) error {
	const problem = "a ranged read returns the wrong bytes"
	if err := p.expectText(ctx, 2, 3, probeText[2:5], problem); err != nil {
		return err
	}
	return p.expectText(ctx, 7, -1, probeText[7:], problem)
}

func (p *probe) list(ctx context.Context) error {
	if err := p.expectListing(ctx, p.keys[0], p.keys[1:], "a listing does not start after the key it is given"); err != nil {
		return err
	}
	folders, err := p.s.Folders(ctx, p.prefix)
	if err == nil && !slices.Equal(folders, []string{"b"}) {
		return unfit("a listing by folder is wrong")
	}
	return err
}

func (p *probe) remove(ctx context.Context) error {
	if err := p.s.Delete(ctx, append([]string{p.prefix + "never"}, p.keys...)...); err != nil {
		return err
	}
	if err := p.expectMissing(ctx, p.prefix+"c", "a deleted object can still be read"); err != nil {
		return err
	}
	return p.expectListing(ctx, "", nil, "its listing is stale: it shows an object that was deleted")
}

func (p *probe) expectText(ctx context.Context, offset, length int64, want, problem string) error {
	got, err := Read(ctx, p.s, p.prefix+"c", offset, length)
	if errors.Is(err, ErrNotFound) || err == nil && string(got) != want {
		return unfit(problem)
	}
	return err
}

func (p *probe) expectMissing(ctx context.Context, key, problem string) error {
	_, err := Read(ctx, p.s, key, 0, -1)
	switch {
	case err == nil:
		return unfit(problem)
	case errors.Is(err, ErrNotFound):
		return nil
	}
	return fmt.Errorf("a missing key is not reported as missing: %w", err)
}

func (p *probe) expectListing(ctx context.Context, after string, want []string, problem string) error {
	var got []string
	for object, err := range p.s.List(ctx, p.prefix, after) {
		if err != nil {
			return err
		}
		got = append(got, object.Key)
		if len(got) > len(want) {
			return unfit(problem)
		}
		if object.Size != int64(len(probeText)) {
			return unfit("a listing gives an object the wrong size")
		}
	}
	switch {
	case !slices.IsSorted(got):
		return unfit("a listing is not in key order")
	case !slices.Equal(got, want):
		return unfit(problem)
	}
	return nil
}
