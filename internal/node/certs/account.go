package certs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3/acme"
)

// itemKey is the vault's key for the account or a challenge. It is the digest of the path
// that certmagic gives the item, which is where every version of Torpor looks for it.
func (a ACME) itemKey(parts ...string) string {
	issuer := certmagic.ACMEIssuer{CA: a.Directory}
	item := path.Join("acme", certmagic.StorageKeys.Safe(issuer.IssuerKey()))
	for _, part := range parts {
		item = path.Join(item, certmagic.StorageKeys.Safe(part))
	}
	return "acme/" + digest(item)
}

func (a ACME) accountKeys() (registration, key string) {
	email := cmp.Or(a.Email, "default")
	user, _, _ := strings.Cut(email, "@")
	return a.itemKey("users", email, user+".json"), a.itemKey("users", email, user+".key")
}

// account returns the one account of all edges, and registers it if there is none.
func (a *authority) account(ctx context.Context, client *acme.Client) (acme.Account, error) {
	account, err := a.loadAccount(ctx)
	if !errors.Is(err, fs.ErrNotExist) {
		return account, err
	}
	registration, _ := a.accountKeys()
	release, err := a.locks.take(ctx, registration)
	if err != nil {
		return account, err
	}
	defer release()
	account, err = a.loadAccount(ctx)
	if !errors.Is(err, fs.ErrNotExist) {
		return account, err
	}
	return a.register(ctx, client)
}

func (a *authority) loadAccount(ctx context.Context) (account acme.Account, err error) {
	registration, key := a.accountKeys()
	if err := a.vault.getJSON(ctx, registration, &account); err != nil {
		return account, err
	}
	encoded, err := a.vault.get(ctx, key)
	if err != nil {
		return account, err
	}
	account.PrivateKey, err = certmagic.PEMDecodePrivateKey(encoded)
	return account, err
}

func (a *authority) register(ctx context.Context, client *acme.Client) (acme.Account, error) {
	private, encoded, err := newKey()
	if err != nil {
		return acme.Account{}, err
	}
	account := acme.Account{PrivateKey: private, TermsOfServiceAgreed: true}
	if a.Email != "" {
		account.Contact = []string{"mailto:" + strings.ToLower(a.Email)}
	}
	if a.BindingID != "" {
		if err := account.SetExternalAccountBinding(ctx, client, acme.EAB{KeyID: a.BindingID, MACKey: a.BindingKey}); err != nil {
			return account, err
		}
	}
	account, err = client.NewAccount(ctx, account)
	if err != nil {
		return account, fmt.Errorf("register an account: %w", err)
	}
	// The registration goes first and comes back last, so that it is never stored beside another account's key.
	registration, key := a.accountKeys()
	if err := a.forgetAccount(ctx); err != nil {
		return account, err
	}
	if err := a.vault.put(ctx, key, encoded); err != nil {
		return account, err
	}
	return account, a.vault.putJSON(ctx, registration, account)
}

func (a *authority) forgetAccount(ctx context.Context) error {
	registration, _ := a.accountKeys()
	return a.vault.delete(ctx, registration)
}
