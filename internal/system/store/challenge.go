package store

import (
	"context"
	"errors"

	"torpor/internal/core/fault"
)

func challengeKey(nonce string) string { return probeFolder + "join-" + nonce }

// Challenge writes an object by which another node can tell this store from a copy of it.
func Challenge(ctx context.Context, s Store, nonce string) error {
	return s.Put(ctx, challengeKey(nonce), nil)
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
