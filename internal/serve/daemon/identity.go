package daemon

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/join"
	"torpor/internal/system/codec"
	"torpor/internal/system/disk"
	"torpor/internal/system/failpoint"
	"torpor/internal/system/ident"
	"torpor/internal/system/mesh"
	"torpor/internal/system/nodedir"
	"torpor/internal/system/seal"
	"torpor/internal/system/steward"
	"torpor/internal/system/store"
)

const defaultRegion = "default"

func (n *node) openFolder(context.Context) (err error) {
	if n.dir, err = nodedir.Open(n.opts.data, cmp.Or(n.opts.name, machineName()), cmp.Or(n.opts.region, defaultRegion)); err != nil {
		return err
	}
	n.onClose(n.dir.Close)
	if n.dir.Stage == nodedir.Recovering {
		return fault.New(fault.Conflict, "a recovery of %s was cut short; run torpor recover again", n.dir.Path)
	}
	return nil
}

func machineName() string {
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(strings.ToLower(name), ".")
	if names.Label("node", name) != nil {
		return "node"
	}
	return name
}

// becomeMember gives the node a certificate: by founding a cluster, by joining one, or from an earlier start.
func (n *node) becomeMember(ctx context.Context) (err error) {
	own, invited := n.mesh.Cluster(), n.opts.token.Cluster
	switch {
	case own == "" && invited == "":
		err = n.found()
	case invited != "" && invited != own && !slices.Contains(n.dir.Predecessors, invited):
		err = n.join(ctx)
	case cmp.Or(n.opts.name, n.dir.Name) != n.dir.Name, cmp.Or(n.opts.region, n.dir.Region) != n.dir.Region,
		len(n.opts.roles) > 0 && !slices.Equal(n.opts.roles, n.dir.Roles):
		err = fault.New(fault.Invalid, "%s belongs to the node %s in region %s, with the roles %s; --name, --region and --roles cannot change that",
			n.dir.Path, n.dir.Name, n.dir.Region, strings.Join(n.dir.Roles, ","))
	}
	if err == nil && n.is(state.Edge) {
		err = n.openEdgePort()
	}
	if err == nil && n.keepsData() {
		n.key, err = nodedir.ReadKey(n.dir.KeyFile())
	}
	return err
}

// found writes the certificate last, since that is what says that the rest is there.
func (n *node) found() error {
	roles, _ := state.ParseRoles(n.opts.roles) // they are checked with the flags
	if !slices.Contains(roles, state.Control) {
		return cli.Usagef("the first node must have the role control; to add a node to a cluster, give it --join")
	}
	if _, err := os.Stat(n.dir.Raft()); err == nil {
		return fault.New(fault.Invalid, "%s has a Raft log but no certificate; put %s back, or see: torpor recover", n.dir.Path, n.dir.Peers())
	}
	n.dir.Name, n.dir.Region = cmp.Or(n.opts.name, n.dir.Name), cmp.Or(n.opts.region, n.dir.Region)
	n.dir.Roles, n.dir.Stage = roles, nodedir.Founding
	if err := errors.Join(n.dir.SaveKey(seal.NewKey()), n.dir.Save()); err != nil {
		return err
	}
	return n.mesh.Found(ident.New(), roles, n.opts.certLifetime)
}

// join checks all that it can before it spends the token.
func (n *node) join(ctx context.Context) error {
	desk := join.Caller{Mesh: n.mesh, Addresses: n.opts.token.Addresses, Pin: n.opts.token.Pin}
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
	preview, err := desk.Preview(ctx, ask)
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
	welcome, err := desk.Join(ctx, ask)
	if err != nil {
		return err
	}
	n.dir.Name, n.dir.Region, n.dir.Roles = ask.Name, welcome.Region, welcome.Roles
	n.dir.Stage, n.dir.Predecessors = nodedir.Joining, preview.Predecessors
	return n.settleIn(welcome)
}

func (n *node) settleIn(welcome join.Welcome) error {
	if welcome.Key != "" {
		key, err := seal.ParseKey(welcome.Key)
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
		return steward.Found(ctx, at)
	}
	s, err := openIdentified(ctx, store.Place(at), nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if preview.Challenge == "" {
		return nil
	}
	return store.Answer(ctx, s, preview.Challenge)
}

func (n *node) profile() state.Profile {
	profile := state.Profile{Address: n.advertise, Version: cli.Version(), Understands: codec.Kinds()}
	if failpoint.Active("older-version", "node") {
		profile.Understands = slices.DeleteFunc(profile.Understands, func(kind uint32) bool { return kind == codec.KindOf(state.AddAccount{}) })
	}
	if n.edgePort != nil {
		profile.Listen = n.edgePort.Addr().String()
	}
	if n.runtime != nil {
		profile.Capacity, profile.MemoryLimit = n.opts.room.Awake, n.runtime.Capabilities().MemoryLimit
	}
	return profile
}

// renewCertificate gets a new certificate if one is due. A control node signs its own.
func (n *node) renewCertificate(ctx context.Context) (err error) {
	if !n.mesh.RenewalDue() {
		return nil
	}
	var grant mesh.Grant
	if n.is(state.Control) {
		grant, err = n.mesh.Issue(n.mesh.Self(), n.opts.certLifetime)
	} else {
		var welcome join.Welcome
		welcome, err = join.Caller{Mesh: n.mesh, Addresses: n.knownAddresses(), Pin: n.mesh.Pin()}.Join(ctx, join.Ask{ID: n.dir.ID})
		grant = welcome.Grant()
	}
	if err != nil {
		return err
	}
	return n.mesh.Install(grant)
}
