package certs

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/wait"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/store"
)

const (
	prefix = "certificates/"
	// format is the first byte of each object, before encryption.
	format     = 1
	maxObject  = 1 << 20
	pruneEvery = 24 * time.Hour

	opGet    = "get"
	opPut    = "put"
	opDelete = "delete"
	// opList gives the names in the folder Key that sort after Data, one a line, up to listPage of them.
	opList   = "list"
	listPage = 1000
	// opFailures and opForgive are a control node's. Their Key is a certificate's name, or empty for all.
	opFailures = "failures"
	opForgive  = "forgive"
)

type vaultAsk struct {
	Op, Key string
	Data    []byte
}

type vaultAnswer struct {
	Data    []byte
	Missing bool
}

var vaultCall = rpc.Declare[vaultAsk, vaultAnswer]("Vault", rpc.Members).Eager()

// Vault keeps what edges share in the store, encrypted. It runs on control nodes
// and workers, since a node that is only an edge has neither the store nor the key.
type Vault struct {
	// known reports whether a host has the name.
	known func(ctx context.Context, name string) bool
	// catchUp makes known true of every host that has been created, or fails.
	catchUp func(context.Context) error
	store   store.Store
	key     crypt.Key
	log     *slog.Logger
	// written has a value if something was stored since the last pruning.
	written chan struct{}
}

// NewVault returns a Vault that has yet to be served.
func NewVault(cluster Cluster, s store.Store, key crypt.Key, log *slog.Logger) *Vault {
	isKnown := func(ctx context.Context, name string) bool { return known(ctx, cluster, name) }
	catchUp := func(ctx context.Context) error {
		_, err := cluster.Sync(ctx)
		return err
	}
	return &Vault{known: isKnown, catchUp: catchUp, store: s, key: key, log: log, written: make(chan struct{}, 1)}
}

// Serve answers edges from now on.
func (v *Vault) Serve(peers *rpc.Exchange) { vaultCall.Serve(peers, v.answer) }

func onlyEdges(from mesh.Peer) error {
	if !from.Is(state.Edge) {
		return fault.New(fault.Forbidden, "only an edge may use the certificates of hosts")
	}
	return nil
}

func (v *Vault) answer(ctx context.Context, from mesh.Peer, ask vaultAsk) (vaultAnswer, error) {
	if from.Is(state.Control) && (ask.Op == opFailures || ask.Op == opForgive) {
		return v.failures(ctx, ask.Key, ask.Op == opForgive)
	}
	if err := onlyEdges(from); err != nil {
		return vaultAnswer{}, err
	}
	switch key := prefix + ask.Key; ask.Op {
	case opGet:
		return v.get(ctx, key)
	case opPut:
		v.noteWrite(key)
		return vaultAnswer{}, v.put(ctx, key, ask.Data)
	case opDelete:
		return vaultAnswer{}, v.store.Delete(ctx, key)
	case opList:
		return v.list(ctx, key, string(ask.Data))
	}
	return vaultAnswer{}, fault.New(fault.Conflict, "the node cannot %.20q a certificate; upgrade it", ask.Op)
}

func (v *Vault) list(ctx context.Context, folder, after string) (vaultAnswer, error) {
	if after != "" {
		after = folder + after
	}
	var names []string
	for object, err := range v.store.List(ctx, folder, after) {
		if err != nil {
			return vaultAnswer{}, err
		}
		names = append(names, strings.TrimPrefix(object.Key, folder))
		if len(names) == listPage {
			break
		}
	}
	return vaultAnswer{Data: []byte(strings.Join(names, "\n"))}, nil
}

// noteWrite starts a pruning after the writes of an order. The renewer's duty is written also while nothing is ordered.
func (v *Vault) noteWrite(key string) {
	if path.Base(key) == dutyKey {
		return
	}
	wait.Signal(v.written)
}

func (v *Vault) put(ctx context.Context, key string, data []byte) error {
	return v.store.Put(ctx, key, v.key.Encrypt(key, slices.Concat([]byte{format}, data)))
}

func (v *Vault) get(ctx context.Context, key string) (vaultAnswer, error) {
	encrypted, err := store.Read(ctx, v.store, key, 0, maxObject)
	if errors.Is(err, store.ErrNotFound) {
		return vaultAnswer{Missing: true}, nil
	} else if err != nil {
		return vaultAnswer{}, err
	}
	plain, err := v.key.Decrypt(key, encrypted)
	switch {
	case errors.Is(err, crypt.ErrNewer):
		return vaultAnswer{}, err
	case len(plain) == 0:
		// The authority can issue a new certificate or account.
		v.log.Warn("a stored certificate or account cannot be read, and counts as missing", "key", key, "error", err)
		return vaultAnswer{Missing: true}, nil
	case plain[0] > format:
		return vaultAnswer{}, fault.New(fault.Conflict, "%s has format %d, and this version reads up to format %d; upgrade Torpor", key, plain[0], format)
	}
	return vaultAnswer{Data: plain[1:]}, nil
}

// Tidy removes the certificates and back-offs of names that no host has, until ctx ends.
// It looks only after an order, and at most once a day.
func (v *Vault) Tidy(ctx context.Context) {
	for {
		select {
		case <-v.written:
		case <-ctx.Done():
			return
		}
		if err := v.prune(ctx); err != nil && ctx.Err() == nil {
			v.log.Warn("could not remove the certificates of deleted hosts", "error", err)
		}
		if wait.Sleep(ctx, pruneEvery) != nil {
			return
		}
	}
}

func (v *Vault) prune(ctx context.Context) error {
	// To a node that is cut off from the leader, the newest hosts only seem to be gone.
	if err := v.catchUp(ctx); err != nil {
		return err
	}
	for object, err := range v.store.List(ctx, prefix, "") {
		if err != nil {
			return err
		}
		obsolete, err := v.obsolete(ctx, object.Key)
		if err != nil {
			return err
		}
		if !obsolete {
			continue
		}
		if err := v.store.Delete(ctx, object.Key); err != nil {
			return err
		}
	}
	return nil
}
