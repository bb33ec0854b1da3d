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
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/ident"
	"torpor/internal/machine/nodedir"
	"torpor/internal/network/codec"
	"torpor/internal/network/mesh"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/join"
)

const defaultRegion = "default"

func (n *node) openFolder(context.Context) (err error) {
	n.dir, err = nodedir.Open(n.opts.data, cmp.Or(n.opts.name, machineName()), cmp.Or(n.opts.region, defaultRegion))
	if err != nil {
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
	if err := errors.Join(n.dir.SaveKey(crypt.NewKey()), n.dir.Save()); err != nil {
		return err
	}
	return n.mesh.Found(ident.New(), roles, n.opts.certLifetime)
}

func (n *node) profile() state.Profile {
	profile := state.Profile{Address: n.advertise, Version: cli.Version(), Understands: codec.Capabilities()}
	if failpoint.Active("older-version", "node") {
		profile.Understands = slices.DeleteFunc(profile.Understands, func(kind uint32) bool { return kind == codec.KindOf(state.AddAccount{}) })
	}
	if failpoint.Active("first-release", "node") {
		profile.Understands = slices.DeleteFunc(profile.Understands, func(number uint32) bool { return number >= state.RolloutRules })
	}
	if n.edgePort != nil {
		profile.Listen = n.edgePort.Addr().String()
	}
	if n.runtime != nil {
		profile.Capacity, profile.MemoryLimit = n.opts.capacity.Awake, n.runtime.Capabilities().MemoryLimit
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

// noImages says why a worker cannot run images. It is empty if it can, and for any other node.
func (n *node) noImages() string {
	if n.runtime == nil {
		return ""
	}
	return n.runtime.Capabilities().NoImages
}
