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
	vault *vaultClient
	locks *lockClient
	// releases has a func() for each lock that this edge has taken.
	releases sync.Map
}

func (s *storage) Store(ctx context.Context, key string, value []byte) error {
	return s.vault.put(ctx, issuerKey(key), value)
}

func (s *storage) Load(ctx context.Context, key string) ([]byte, error) {
	return s.vault.get(ctx, issuerKey(key))
}

func (s *storage) Delete(ctx context.Context, key string) error {
	return s.vault.delete(ctx, issuerKey(key))
}

func (s *storage) Exists(ctx context.Context, key string) bool {
	_, err := s.Load(ctx, key)
	return err == nil
}

// List and Stat find nothing on purpose: the issuer uses them only to guess an email address when it has none.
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
	if release, locked := s.releases.LoadAndDelete(name); locked {
		release.(func())()
	}
	return nil
}
