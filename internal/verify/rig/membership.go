package rig

import (
	"slices"
	"strings"
)

// Prepare adds a node that shares the cluster's API token, and neither starts nor joins it.
func (c *Cluster) Prepare(name, roles string, flags ...string) *Node {
	c.t.Helper()
	opts := c.opts
	opts.Token, opts.Flags = c.Nodes[0].Token, flags
	return c.add(opts, name, roles)
}

// JoinToken is a new token from "torpor node token".
func (n *Node) JoinToken(flags ...string) string {
	n.t.Helper()
	return strings.TrimSpace(n.Run(append([]string{"node", "token"}, flags...)...))
}

// Fails waits for a daemon that must end by itself with status 1, and returns
// what it logged. The checks at the end of the test ignore that run.
func (n *Node) Fails() string {
	n.t.Helper()
	code, log := n.Daemon().Wait(), n.Daemon().Stderr.String()
	if code != 1 || strings.Contains(log, "WARNING: DATA RACE") {
		n.t.Fatalf("the node exited with status %d, want a clean 1:\n%s", code, log)
	}
	n.runs = n.runs[:len(n.runs)-1]
	return log
}

// Recover runs "torpor recover" on the node's folder, and returns the result even if the command fails.
func (n *Node) Recover(flags ...string) Result {
	return Exec(append(Env(n.home), n.opts.Env...), n.opts.Binary, slices.Concat([]string{"recover", "--data", n.Data}, flags)...)
}
