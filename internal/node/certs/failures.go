package certs

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/issuance"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/store"
)

// maxListed bounds the failures in one answer.
const maxListed = 1000

// Failures is a control node's way to the back-offs that the edges share.
type Failures struct{ send vaultSender }

// NewFailures returns the Failures of the node with the given id.
func NewFailures(cluster Cluster, peers *rpc.Exchange, id string) Failures {
	return Failures{sendToVault(cluster, peers, id)}
}

// FailureList has up to maxListed of Total failures, by name.
type FailureList struct {
	Failures []issuance.Failure `json:"failures"`
	Total    int                `json:"total"`
}

// List returns the back-offs of all names.
func (f Failures) List(ctx context.Context) (FailureList, error) { return f.ask(ctx, opFailures, "") }

// Forgive ends the pause of name, or of all names if that is empty, and returns what is left of each back-off.
func (f Failures) Forgive(ctx context.Context, name string) (FailureList, error) {
	return f.ask(ctx, opForgive, name)
}

func (f Failures) ask(ctx context.Context, op, name string) (list FailureList, err error) {
	answer, err := f.send(ctx, vaultAsk{Op: op, Key: name})
	if err != nil {
		return list, err
	}
	err = json.Unmarshal(answer.Data, &list)
	return list, err
}

// failures answers List and Forgive.
func (v *Vault) failures(ctx context.Context, name string, forgive bool) (vaultAnswer, error) {
	keys, err := v.failureKeys(ctx, name)
	if err != nil {
		return vaultAnswer{}, err
	}
	found := make([]issuance.Failure, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxCalls)
	for i, key := range keys {
		group.Go(func() (err error) {
			found[i], err = v.failure(ctx, key)
			if err != nil || !forgive || found[i].Name == "" {
				return err
			}
			// An edge that records an attempt at this moment wins or loses, and either record is a sound one.
			found[i] = found[i].Forgiven()
			data, err := json.Marshal(found[i])
			if err != nil {
				return err
			}
			return v.put(ctx, key, data)
		})
	}
	if err := group.Wait(); err != nil {
		return vaultAnswer{}, err
	}
	found = slices.DeleteFunc(found, func(f issuance.Failure) bool { return f.Name == "" })
	slices.SortFunc(found, func(a, b issuance.Failure) int { return cmp.Compare(a.Name, b.Name) })
	data, err := json.Marshal(FailureList{Failures: found[:min(len(found), maxListed)], Total: len(found)})
	return vaultAnswer{Data: data}, err
}

// failureKeys lists the failures under every authority, since only edges know which is in use.
func (v *Vault) failureKeys(ctx context.Context, name string) (keys []string, err error) {
	authorities, err := v.store.Folders(ctx, prefix)
	if err != nil {
		return nil, err
	}
	for _, authority := range authorities {
		folder := prefix + authority + "/"
		if name != "" {
			keys = append(keys, folder+failureKey(name))
			continue
		}
		listed, err := store.Keys(ctx, v.store, folder+failuresFolder)
		if err != nil {
			return nil, err
		}
		keys = append(keys, listed...)
	}
	return keys, nil
}

// failure returns the zero value for a record that is missing or stale, or whose name no host has.
func (v *Vault) failure(ctx context.Context, key string) (issuance.Failure, error) {
	answer, err := v.get(ctx, key)
	if err != nil || answer.Missing {
		return issuance.Failure{}, err
	}
	var f issuance.Failure
	if err := json.Unmarshal(answer.Data, &f); err != nil {
		return issuance.Failure{}, err
	}
	if f.Stale(time.Now()) || !issuance.IsWildcard(f.Name) && !v.known(ctx, f.Name) {
		return issuance.Failure{}, nil
	}
	return f, nil
}

// obsolete reports whether an object is the certificate or the back-off of a name that is gone.
func (v *Vault) obsolete(ctx context.Context, key string) (bool, error) {
	_, item, _ := strings.Cut(strings.TrimPrefix(key, prefix), "/")
	if strings.HasPrefix(item, failuresFolder) {
		f, err := v.failure(ctx, key)
		return err == nil && f.Name == "", err
	}
	name, ofHost := strings.CutPrefix(item, hostsFolder)
	return ofHost && !v.known(ctx, name), nil
}
