package daemon

import (
	"cmp"
	"context"
	"os"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/system/ident"
	"torpor/internal/system/nodedir"
)

const (
	defaultRegion = "default"
	adminToken    = "admin"
)

func (n *node) openFolder(context.Context) (err error) {
	if n.dir, err = nodedir.Open(n.opts.data, cmp.Or(n.opts.name, machineName()), cmp.Or(n.opts.region, defaultRegion)); err != nil {
		return err
	}
	n.onClose(n.dir.Close)
	if cmp.Or(n.opts.name, n.dir.Name) != n.dir.Name || cmp.Or(n.opts.region, n.dir.Region) != n.dir.Region {
		return fault.New(fault.Invalid, "%s belongs to the node %s in region %s; --name and --region cannot change that",
			n.dir.Path, n.dir.Name, n.dir.Region)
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

// enroll waits for the whole log, so that no host starts on an old state, and
// then commits whatever this node's first start has not yet.
func (n *node) enroll(ctx context.Context) (err error) {
	now, err := n.cluster.AwaitLeading(ctx)
	if err != nil {
		return err
	}
	if n.token, err = n.dir.AdminToken(); err != nil {
		return err
	}
	var missing []state.Command
	if now.Meta().ClusterID == "" {
		missing = append(missing, state.Found{ClusterID: ident.New()})
	}
	if _, ok := now.Node(n.dir.Name); !ok {
		missing = append(missing, state.Enroll{Name: n.dir.Name, ID: n.dir.ID, Region: n.dir.Region})
	}
	if _, ok := now.Token(ident.HashToken(n.token)); !ok {
		missing = append(missing, state.SetToken{Token: state.Token{Name: adminToken, Hash: ident.HashToken(n.token)}})
	}
	for _, cmd := range missing {
		if now, err = n.cluster.Propose(ctx, cmd); err != nil {
			return err
		}
	}
	n.member, _ = now.Node(n.dir.Name)
	return nil
}
