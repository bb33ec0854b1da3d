package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/nodedir"
	"torpor/internal/node/storejobs"
	"torpor/internal/serve/join"
	"torpor/internal/storage/store"
)

// join checks all that it can before it spends the token.
func (n *node) join(ctx context.Context) error {
	server := join.Caller{Mesh: n.mesh, Addresses: n.opts.token.Addresses, Pin: n.opts.token.Pin}
	ask := join.Ask{
		Secret: n.opts.token.Secret, Name: cmp.Or(n.opts.name, n.dir.Name), ID: n.dir.ID, Region: n.opts.region, Roles: n.opts.roles, Profile: n.profile(),
	}
	old := n.mesh.Cluster()
	if old != "" {
		ask.Region = n.dir.Region
		if len(ask.Roles) == 0 {
			ask.Roles = n.dir.Roles
		}
	}
	preview, err := server.Preview(ctx, ask)
	if err != nil {
		return err
	}
	if old != "" && !slices.Contains(preview.Predecessors, old) {
		return fault.New(fault.Conflict, "%s belongs to another cluster than the one that the token is for; give --data an empty folder", n.dir.Path)
	}
	if err := n.proveStore(ctx, preview); err != nil {
		return fault.New(fault.StoreUnavailable, "this node does not see the store of region %s, %s: %w\n"+
			"a directory must be shared by all of a region's nodes; to change to a bucket, see: torpor region migrate", preview.Region, preview.Store.URL, err)
	}
	ask.Region = preview.Region
	welcome, err := server.Join(ctx, ask)
	if err != nil {
		return err
	}
	n.dir.Name, n.dir.Region, n.dir.Roles = ask.Name, welcome.Region, welcome.Roles
	n.dir.Stage, n.dir.Predecessors = nodedir.Joining, preview.Predecessors
	return n.saveWelcome(welcome)
}

func (n *node) saveWelcome(welcome join.Welcome) error {
	if welcome.Key != "" {
		key, err := crypt.ParseKey(welcome.Key)
		if err == nil {
			err = n.dir.SaveKey(key)
		}
		if err != nil {
			return err
		}
	}
	// A log here is that of the cluster which was recovered from.
	if err := errors.Join(n.dir.Save(), disk.RemoveAll(n.dir.Raft())); err != nil {
		return err
	}
	if err := n.mesh.Install(welcome.Grant()); err != nil {
		return err
	}
	return n.mesh.SetMembers(welcome.Addresses, nil)
}

func (n *node) proveStore(ctx context.Context, preview join.Preview) (err error) {
	at := state.Store{ID: preview.Store.ID, URL: cmp.Or(n.opts.store, preview.Store.URL)}
	if preview.Unused {
		return storejobs.Found(ctx, at)
	}
	s, err := openIdentified(ctx, store.Place(at), nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if preview.Challenge == "" {
		return nil
	}
	return store.CheckChallenge(ctx, s, preview.Challenge)
}
