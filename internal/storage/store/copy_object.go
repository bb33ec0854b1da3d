package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"

	"torpor/internal/core/fault"
)

const (
	mirrorTries = 4
	// headSize is enough to tell two writes of one key apart: every object that
	// can be rewritten with other bytes starts with a checksum or a nonce.
	headSize = 4 << 10
)

// content is what a store has under a key.
type content struct {
	data   []byte
	exists bool
}

// syncObject gives a key the same content in the target as in the source.
//
// It changes the target and then reads the source again. A mirrored Put writes
// the source and then reads the target again; a mirrored Delete goes to the target
// last. So if this method undoes another call's write, at least one of the two
// notices, and repairs the object before returning. No clock is involved.
func (c *copier) syncObject(ctx context.Context, object Object) error {
	for range mirrorTries {
		want, err := fetch(ctx, c.from, object)
		if err != nil {
			return err
		}
		intact, err := c.apply(ctx, object.Key, want)
		if err != nil {
			return err
		}
		current, err := matches(ctx, c.from, object.Key, want)
		if err != nil {
			return err
		}
		if intact && current {
			if want.exists {
				c.count(int64(len(want.data)))
			}
			return nil
		}
	}
	// The next Copy would skip a bad object of the right size, so the object is deleted.
	return errors.Join(
		fault.New(fault.Unavailable, "%q does not read back from the new store as the old one has it; check the new store, and try again", object.Key),
		c.to.Delete(ctx, object.Key))
}

// apply changes the target, and reports whether the change reads back.
func (c *copier) apply(ctx context.Context, key string, want content) (intact bool, err error) {
	if !want.exists {
		if err := c.checkSource(ctx); err != nil {
			return false, err
		}
		return true, c.to.Delete(ctx, key)
	}
	if err := c.to.Put(ctx, key, want.data); err != nil {
		return false, err
	}
	got := sha256.New()
	exists, err := stream(ctx, c.to, key, got)
	return exists && [sha256.Size]byte(got.Sum(nil)) == sha256.Sum256(want.data), err
}

func fetch(ctx context.Context, s Store, object Object) (content, error) {
	buffer := bytes.NewBuffer(make([]byte, 0, object.Size+bytes.MinRead))
	exists, err := stream(ctx, s, object.Key, buffer)
	return content{data: buffer.Bytes(), exists: exists}, err
}

func stream(ctx context.Context, s Store, key string, to io.Writer) (exists bool, err error) {
	body, err := s.Get(ctx, key, 0, -1)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_, err = io.Copy(to, body)
	return true, errors.Join(err, body.Close())
}

// matches reports whether the store has that content, judging by its head.
func matches(ctx context.Context, s Store, key string, want content) (bool, error) {
	head, err := Read(ctx, s, key, 0, headSize)
	if errors.Is(err, ErrNotFound) {
		return !want.exists, nil
	}
	return err == nil && want.exists && bytes.Equal(head, want.data[:min(len(want.data), headSize)]), err
}
