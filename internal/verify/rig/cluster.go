package rig

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
)

// Cluster is nodes that have joined one another, each on its own loopback address.
type Cluster struct {
	// Store is the URL of the first region's store.
	Store string
	Nodes []*Node

	t    testing.TB
	opts Options
}

// Found starts a cluster's first node. Its store is a new directory, unless the
// flags give one. All options but the flags also apply to every node that joins.
func Found(t testing.TB, opts Options, name, roles string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, opts: opts}
	if i := slices.Index(opts.Flags, "--store"); i >= 0 {
		c.Store = opts.Flags[i+1]
	} else {
		c.Store = "file://" + filepath.Join(Dir(t), "store")
		opts.Flags = slices.Concat(opts.Flags, []string{"--store", c.Store})
	}
	c.add(opts, name, roles).Restart()
	return c
}

func (c *Cluster) add(opts Options, name, roles string) *Node {
	c.t.Helper()
	opts.Flags = slices.Concat([]string{"--name", name, "--roles", roles}, opts.Flags)
	n := Prepare(c.t, opts)
	n.Name = name
	if len(c.Nodes) > 0 {
		// Builds carry the mark of the node that deployed them, wherever they run.
		n.id = c.Nodes[0].id
		n.sharesMark = true
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// Join adds a node with a fresh token, and waits until it is ready.
func (c *Cluster) Join(name, roles string, flags ...string) *Node {
	c.t.Helper()
	via, opts := c.Up(), c.opts
	token := Decode[wire.JoinToken](c.t, via.Call(http.MethodPost, "/v1/join-tokens", "{}").Is(c.t, http.StatusCreated).Body)
	opts.Token, opts.Flags = via.Token, slices.Concat([]string{"--join", token.Token}, flags)
	n := c.add(opts, name, roles)
	n.Restart()
	if strings.Contains(roles, "control") {
		Await(c.t, name+" to vote", func() bool { return via.Member(name).Voter })
	}
	return n
}

// UseBinary sets the binary of the nodes that are added from now on.
func (c *Cluster) UseBinary(binary string) { c.opts.Binary = binary }

// Up returns the first node whose daemon runs.
func (c *Cluster) Up() *Node {
	c.t.Helper()
	for _, n := range c.Nodes {
		if len(n.runs) > 0 && n.Daemon().Running() {
			return n
		}
	}
	c.t.Fatal("no node is up")
	return nil
}

// Node returns the member with a name.
func (c *Cluster) Node(name string) *Node {
	c.t.Helper()
	i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name })
	if i < 0 {
		c.t.Fatalf("the cluster has no node %q", name)
	}
	return c.Nodes[i]
}

// Leader returns the leader once via knows of one that runs.
func (c *Cluster) Leader(via *Node) (leader *Node) {
	c.t.Helper()
	Await(c.t, "a leader", func() bool {
		members := via.Members()
		i := slices.IndexFunc(members, func(m wire.Member) bool { return m.Leader })
		if i >= 0 {
			leader = c.Node(members[i].Name)
		}
		return i >= 0 && leader.Daemon().Running()
	})
	return leader
}

// Members is the API's list of nodes.
func (n *Node) Members() []wire.Member {
	n.t.Helper()
	return Decode[wire.NodeList](n.t, n.Call(http.MethodGet, "/v1/nodes", "").Is(n.t, http.StatusOK).Body).Nodes
}

// Member is the API's report on one node, or the zero value.
func (n *Node) Member(name string) wire.Member {
	n.t.Helper()
	members := n.Members()
	if i := slices.IndexFunc(members, func(m wire.Member) bool { return m.Name == name }); i >= 0 {
		return members[i]
	}
	return wire.Member{}
}
