package certs

import (
	"context"
	"errors"
	"io/fs"
	"sync"

	"github.com/caddyserver/certmagic"
)

// storage is where certmagic keeps the account and the challenges in progress.
type storage struct {
	shared *shared
	locks  *locks
	// releases has a func() for each lock that is held.
	releases sync.Map
}

func (s *storage) Store(ctx context.Context, key string, value []byte) error {
	return s.shared.put(ctx, issuerKey(key), value)
}

func (s *storage) Load(ctx context.Context, key string) ([]byte, error) {
	return s.shared.get(ctx, issuerKey(key))
}

func (s *storage) Delete(ctx context.Context, key string) error {
	return s.shared.delete(ctx, issuerKey(key))
}

func (s *storage) Exists(ctx context.Context, key string) bool {
	_, err := s.Load(ctx, key)
	return err == nil
}

// List and Stat serve the issuer only to guess at an email address when it has none, which is not wanted.
func (*storage) List(context.Context, string, bool) ([]string, error) { return nil, fs.ErrNotExist }

func (*storage) Stat(context.Context, string) (certmagic.KeyInfo, error) {
	return certmagic.KeyInfo{}, errors.ErrUnsupported
}

func (s *storage) Lock(ctx context.Context, name string) error {
	release, err := s.locks.take(ctx, issuerKey(name))
	if err == nil {
		s.releases.Store(name, release)
	}
	return err
}

func (s *storage) Unlock(_ context.Context, name string) error {
	if release, held := s.releases.LoadAndDelete(name); held {
		release.(func())()
	}
	return nil
}
