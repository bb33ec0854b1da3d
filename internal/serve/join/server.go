// Package join is how a node becomes a member and renews its certificate: the
// server that control nodes run, and the calls that a node makes to it.
package join

import (
	"cmp"
	"context"
	"time"

	"torpor/cluster"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/ident"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/node/storejobs"
)

// Ask is a node's request to join. A member sends only its id, since its key proves who it is.
type Ask struct {
	Secret   string
	Name, ID string
	// Region and Roles are left to the token if they are empty.
	Region  string
	Roles   []string
	Profile state.Profile
}

// Preview is what a node must check before it spends its token.
type Preview struct {
	Region string
	Store  state.Store
	// Unused is set if the node is the region's first, and so founds its store.
	Unused bool
	// Challenge, if set, names an object that a node of the region has just written.
	Challenge    string
	Predecessors []string
}

// Welcome is what a member gets.
type Welcome struct {
	Region                               string
	Roles                                []string
	Certificate, Authority, AuthorityKey []byte
	// Key is the cluster key, unless the node is only an edge.
	Key       string
	Addresses map[string]string
}

var (
	previewCall = rpc.Declare[Ask, Preview]("Preview", rpc.Anyone)
	joinCall    = rpc.Declare[Ask, Welcome]("Join", rpc.Anyone)
)

// Server admits nodes.
type Server struct {
	Cluster   *cluster.Node
	Mesh      *mesh.Mesh
	StoreJobs *storejobs.Runner
	Key       crypt.Key
	// Lifetime is that of the certificates.
	Lifetime time.Duration
}

// Serve starts to answer join calls.
func (s Server) Serve(peers *rpc.Exchange) {
	previewCall.Serve(peers, s.preview)
	joinCall.Serve(peers, s.join)
}

// enrollment returns the command for an ask, after a dry run on this node's state.
func (s Server) enrollment(ctx context.Context, from mesh.Peer, ask Ask) (cmd state.Enroll, member bool, err error) {
	s.Cluster.Refresh(ctx)
	now := s.Cluster.State()
	if node, ok := now.NodeByID(ask.ID); ok && node.Key == from.KeyHash() {
		if ask.Name != "" && ask.Name != node.Name {
			return cmd, false, fault.New(fault.Conflict, "this data folder has joined as the node %s already; give --name %[1]s", node.Name)
		}
		return state.Enroll{Name: node.Name, ID: node.ID, Region: node.Region, Roles: node.Roles}, true, nil
	}
	invite, err := now.Invite(ident.HashToken(ask.Secret), time.Now())
	if err != nil {
		return cmd, false, err
	}
	cmd = state.Enroll{
		Invite: invite.Hash, Name: ask.Name, ID: ask.ID, Key: from.KeyHash(), Profile: ask.Profile,
		Region: cmp.Or(ask.Region, invite.Region, now.Meta().Home), Roles: invite.Roles,
	}
	if len(ask.Roles) > 0 {
		cmd.Roles, err = state.ParseRoles(ask.Roles)
	}
	err = cmp.Or(err, names.Label("node", ask.Name), names.Label("node id", ask.ID))
	if err == nil {
		_, _, err = now.Apply(0, time.Now(), cmd)
	}
	return cmd, false, err
}

func (s Server) preview(ctx context.Context, from mesh.Peer, ask Ask) (Preview, error) {
	cmd, _, err := s.enrollment(ctx, from, ask)
	if err != nil {
		return Preview{}, err
	}
	now := s.Cluster.State()
	region, _ := now.Region(cmd.Region)
	preview := Preview{Region: region.Name, Unused: region.Cataloged == 0, Predecessors: now.Meta().Predecessors}
	preview.Store, _ = region.Route()
	if len(now.StoreNodes(region.Name)) > 0 {
		preview.Unused, preview.Challenge = false, ident.New()
		if err := s.StoreJobs.Send(ctx, storejobs.Job{Kind: storejobs.Challenge, Region: region.Name, Challenge: preview.Challenge}); err != nil {
			return preview, fault.New(fault.StoreUnavailable, "the region's own nodes cannot write to its store: %w", err)
		}
	}
	return preview, nil
}

func (s Server) join(ctx context.Context, from mesh.Peer, ask Ask) (Welcome, error) {
	cmd, member, err := s.enrollment(ctx, from, ask)
	if err == nil && !member {
		_, err = s.Cluster.Propose(ctx, cmd)
	}
	if err != nil {
		return Welcome{}, err
	}
	now := s.Cluster.State()
	node, _ := now.NodeByID(cmd.ID)
	grant, err := s.Mesh.Issue(mesh.Peer{ID: node.ID, Roles: node.Roles, Key: from.Key}, s.Lifetime)
	if err != nil {
		return Welcome{}, err
	}
	welcome := Welcome{
		Region: node.Region, Roles: node.Roles, Addresses: Addresses(now),
		Certificate: grant.Certificate, Authority: grant.Authority, AuthorityKey: grant.AuthorityKey,
	}
	if node.KeepsData() {
		welcome.Key = s.Key.Text()
	}
	return welcome, nil
}

// Addresses returns the members' cluster addresses by their ids.
func Addresses(now *state.State) map[string]string {
	addresses := map[string]string{}
	for node := range now.Nodes() {
		if node.Profile.Address != "" {
			addresses[node.ID] = node.Profile.Address
		}
	}
	return addresses
}
