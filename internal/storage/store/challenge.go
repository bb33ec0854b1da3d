package store

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"torpor/internal/core/fault"
)

func challengeKey(nonce string) string { return probeFolder + "join-" + nonce }

// Challenge writes an object that another node looks for, to prove that it uses this store and not a copy.
func Challenge(ctx context.Context, s Store, nonce string) error {
	return s.Put(ctx, challengeKey(nonce), nil)
}

// Same reports whether own and other are one store, and not a store and its copy. It writes only to own.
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

// CheckChallenge finds and removes the object that Challenge wrote. It fails if s lacks the object.
func CheckChallenge(ctx context.Context, s Store, nonce string) error {
	switch _, err := Read(ctx, s, challengeKey(nonce), 0, 0); {
	case errors.Is(err, ErrNotFound):
		return fault.New(fault.Conflict, "it lacks an object that another node has just written, so it is only a copy of the region's store")
	case err != nil:
		return err
	}
	return s.Delete(ctx, challengeKey(nonce))
}
