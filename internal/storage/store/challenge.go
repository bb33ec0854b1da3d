package store

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"torpor/internal/core/fault"
)

func challengeKey(nonce string) string { return probeFolder + "join-" + nonce }

// Challenge writes an object by which another node can tell this store from a copy of it.
func Challenge(ctx context.Context, s Store, nonce string) error {
	return s.Put(ctx, challengeKey(nonce), nil)
}

// Same tells one store under two URLs from a store and its copy. It writes only to own.
func Same(ctx context.Context, own, other Store) (bool, error) {
	nonce := strings.ToLower(rand.Text())
	if err := Challenge(ctx, own, nonce); err != nil {
		return false, err
	}
	_, err := Read(ctx, other, challengeKey(nonce), 0, 0)
	found := err == nil
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return found, errors.Join(err, own.Delete(ctx, challengeKey(nonce)))
}

// Answer finds, and removes, what Challenge wrote.
func Answer(ctx context.Context, s Store, nonce string) error {
	switch _, err := Read(ctx, s, challengeKey(nonce), 0, 0); {
	case errors.Is(err, ErrNotFound):
		return fault.New(fault.Conflict, "it lacks an object that another node has just written, so it is only a copy of the region's store")
	case err != nil:
		return err
	}
	return s.Delete(ctx, challengeKey(nonce))
}
