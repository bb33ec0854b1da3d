package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/api"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
)

// cluster notes each change that it is asked for, and whether it has a deadline.
type cluster struct{ *hosts }

func noted[T any](ctx ctx, c cluster, result T, what ...any) (T, error) {
	if _, limited := ctx.Deadline(); !limited {
		what = append(what, "until done")
	}
	_, err := c.note(what...)
	return result, err
}

func (c cluster) removed(ctx ctx, what ...any) error {
	_, err := noted(ctx, c, 0, what...)
	return err
}

func (cluster) Nodes(ctx) (wire.NodeList, error) {
	return wire.NodeList{Warnings: []string{"one voter"}, Nodes: []wire.Member{
		{Name: "n1", State: "up", Leader: true, Voter: true, Roles: []string{"control", "edge"}},
		{Name: "n2", State: "fenced", Reason: "silent", Draining: true, Hosts: 3, Version: "\x1b[2J"},
	}}, nil
}

func (cluster) Regions(ctx) (wire.RegionList, error) {
	return wire.RegionList{Regions: []wire.Region{{Name: "eu", Migration: &wire.Migration{State: "failed", Message: "not empty"}}}}, nil
}

func (cluster) Accounts(ctx) (wire.AccountList, error) {
	return wire.AccountList{Accounts: []wire.Account{{Name: "acme"}}}, nil
}
func (cluster) Tokens(ctx) (wire.TokenList, error) {
	return wire.TokenList{Tokens: []wire.Token{{ID: "t1"}}}, nil
}

func (c cluster) CreateJoinToken(ctx ctx, req wire.NewJoinToken) (wire.JoinToken, error) {
	return noted(ctx, c, wire.JoinToken{Token: "join-me", Warnings: []string{"loopback"}}, "join", req)
}

func (c cluster) Drain(ctx ctx, name string, detach bool) (wire.Member, error) {
	m := wire.Member{Name: name}
	if detach {
		m.Hosts = 2
	}
	return noted(ctx, c, m, "drain", name, detach)
}

func (c cluster) Undrain(ctx ctx, name string) (wire.Member, error) {
	return noted(ctx, c, wire.Member{Name: name, State: "up"}, "undrain", name)
}

func (c cluster) FenceNode(ctx ctx, name string, detach bool) (wire.Member, error) {
	return noted(ctx, c, wire.Member{Name: name}, "fence node", name, detach)
}

func (c cluster) AddRegion(ctx ctx, req wire.NewRegion) (wire.Region, error) {
	return noted(ctx, c, wire.Region{Name: req.Name}, "add", req)
}

func (c cluster) Migrate(ctx ctx, name string, req wire.Migrate, detach bool) (wire.Region, error) {
	return noted(ctx, c, wire.Region{Name: name, Store: req.Store}, "migrate", name, req, detach)
}

func (c cluster) CancelMigration(ctx ctx, name string) (wire.Region, error) {
	return noted(ctx, c, wire.Region{Name: name, Store: "old"}, "cancel migration", name)
}

func (c cluster) CreateAccount(ctx ctx, req wire.NewAccount) (wire.Account, error) {
	return noted(ctx, c, wire.Account{Name: req.Name}, "account", req)
}

func (c cluster) CreateToken(ctx ctx, req wire.NewToken) (wire.Token, error) {
	return noted(ctx, c, wire.Token{Secret: "the-secret"}, "token", req)
}

func (c cluster) Move(ctx ctx, name string, to wire.Move, detach bool) (wire.Host, error) {
	return noted(ctx, c, wire.Host{Name: name, Node: to.Node}, "move", name, to, detach)
}

func (c cluster) CancelMove(ctx ctx, name string) (wire.Host, error) {
	return noted(ctx, c, wire.Host{Name: name, Node: "n1"}, "cancel move", name)
}

func (c cluster) Adopt(ctx ctx, name string) (wire.Host, error) {
	return noted(ctx, c, wire.Host{Name: name}, "adopt", name)
}

func (c cluster) Hosts(ctx ctx, q wire.HostQuery) (wire.HostPage, error) {
	return noted(ctx, c, wire.HostPage{Hosts: c.all}, "hosts of", q.Node)
}

func (c cluster) RemoveNode(ctx ctx, name string) error    { return c.removed(ctx, "remove", name) }
func (c cluster) DeleteAccount(ctx ctx, name string) error { return c.removed(ctx, "delete", name) }
func (c cluster) RevokeToken(ctx ctx, id string) error     { return c.removed(ctx, "revoke", id) }

func (c cluster) RemoveRegion(ctx ctx, name string, abandon bool) error {
	return c.removed(ctx, "remove region", name, abandon)
}

func TestEachClusterCommandAsksForWhatItSays(t *testing.T) {
	node := cluster{oneHost()}
	sh := newShell(t, node)
	for _, c := range []struct{ line, asked, printed string }{
		{"node token --roles worker,edge --region eu --ttl 1d", "join {[worker edge] eu 24h0m0s}", "join-me"},
		{"node drain n", "drain n false until done", "n is drained"},
		{"node drain n --detach --timeout 1m", "drain n true", "2 hosts left"},
		{"node undrain n", "undrain n", "n is up"},
		{"node fence n", "fence node n false", "Fenced n"},
		{"node fence n --detach", "fence node n true", "Asked to fence"},
		{"node remove n", "remove n", "Removed node n"},
		{"region add eu --store file:///s", "add {eu file:///s}", "Added region eu"},
		{"region migrate eu --store file:///s", "migrate eu {file:///s} false until done", "now uses the store file:///s"},
		{"region migrate eu --store file:///s --detach", "migrate eu {file:///s} true until done", "Follow it"},
		{"region migrate eu --cancel", "cancel migration eu", "keeps the store old"},
		{"region remove eu", "remove region eu false", "Removed"},
		{"region remove eu --abandon --yes", "remove region eu true", "Removed"},
		{"account create acme", "account {acme}", "Created"},
		{"account delete acme", "delete acme", "Deleted"},
		{"token create ci --role deploy --account acme --ttl 30d", "token {ci acme deploy 720h0m0s}", "the-secret"},
		{"token revoke a/b", "revoke a/b", "Revoked"},
		{"host move a --node n2", "move a {n2 } false until done", "a is on n2"},
		{"host move a --region eu --detach", "move a { eu} true until done", "Moving a to eu"},
		{"host move a --cancel", "cancel move a", "stays on n1"},
		{"host adopt a", "adopt a", "Adopted a"},
	} {
		sh.run(c.line).prints(c.printed)
		equal(t, <-node.asked, c.asked)
		equal(t, len(decode[map[string]any](sh.run(c.line, "--json").prints())) > 0, true)
		equal(t, <-node.asked, c.asked)
	}
}

func TestListsAreTablesOrArraysAndWarningsStayOffStandardOutput(t *testing.T) {
	node := cluster{oneHost()}
	node.all[0].Node, node.all[0].Target, node.all[0].Duties = "n1", "n2", []wire.Duty{{Kind: "clear", Node: "n0"}}
	sh := newShell(t, node)
	for line, mentions := range map[string][]string{
		"node list":           {"control,edge", "leader", "fenced (silent, draining)", `\x1b[2J`},
		"region list":         {"failed: not empty"},
		"account list":        {"acme"},
		"token list":          {"t1", "(all)"},
		"host list --node n1": {"n1 -> n2"},
	} {
		sh.run(line).prints(mentions...)
		equal(t, len(decode[[]map[string]any](sh.run(line, "--json"))) > 0, true)
	}
	contains(t, <-node.asked, "hosts of n1")
	sh.run("host show a").prints("Target:", "clear on n0")
	equal(t, sh.run("node list --json").stderr, "warning: one voter\n")
	join := sh.run("node token")
	equal(t, join.stdout+"|"+join.stderr, "join-me\n|warning: loopback\n")
	equal(t, sh.run("token create --role read").stdout, "the-secret\n")
}

func TestAbandoningARegionNeedsAClearYes(t *testing.T) {
	node := cluster{oneHost()}
	sh := newShell(t, node)
	sh.typed = "n\n"
	equal(t, sh.run("region remove eu --abandon").status, 1)
	equal(t, len(node.asked), 0)
	sh.typed = "y\n"
	sh.run("region remove eu --abandon").prints("Removed")
}

// slowDrain ends a drain once the terminal has shown its progress.
type slowDrain struct {
	cluster
	shown ctx
	show  func()
}

func (s slowDrain) Drain(ctx ctx, name string, _ bool) (wire.Member, error) {
	select {
	case <-s.shown.Done():
	case <-ctx.Done():
	}
	return wire.Member{Name: name}, ctx.Err()
}

func (s slowDrain) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "Draining n2: 3 hosts left") {
		s.show()
	}
	return len(p), nil
}

func TestADrainShowsTheHostsThatAreLeft(t *testing.T) {
	node := slowDrain{cluster: cluster{oneHost()}}
	node.shown, node.show = context.WithCancel(t.Context())
	c := &console{stdout: io.Discard, stderr: node, lookupEnv: newShell(t, node).lookupEnv, canDraw: true}
	equal(t, c.run(t.Context(), strings.Fields("node drain n2 --timeout 1m")), 0)
}

// election fails the first creates as a cluster that loses its leader does.
type election struct {
	stub
	keys chan string
}

func (e election) CreateHost(_ ctx, req wire.CreateHost, key string) (wire.Host, error) {
	e.keys <- key
	switch {
	case req.Name == "taken":
		return wire.Host{}, fault.New(fault.Taken, "taken")
	case len(e.keys) == 1:
		return wire.Host{}, fault.New(fault.Unavailable, "the outcome is unknown")
	case len(e.keys) == 2 || req.Name == "never":
		return wire.Host{}, fault.New(fault.NoQuorum, "no quorum")
	}
	return wire.Host{Name: req.Name}, nil
}

func TestACreateOutlastsALeaderByRepeatingItsKey(t *testing.T) {
	node, cut := election{keys: make(chan string, 16)}, new(atomic.Bool)
	handler := api.NewHandler(node, api.Options{})
	sh := shellFor(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(node.keys) == 2 && !cut.Swap(true) {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	sh.run("host create a --app notes").prints("Created a")
	key := <-node.keys
	equal(t, fmt.Sprint(key != "", <-node.keys == key, <-node.keys == key, cut.Load()), "true true true true")

	sh.run("host create taken --app notes").fails(1, fault.Taken)
	equal(t, len(node.keys), 1)
	sh.run("host create never --app notes --timeout 300ms").fails(1, fault.NoQuorum, "no quorum")
}

type shipper struct{ *deployer }

func (shipper) Authenticate(ctx ctx, _ string) (ctx, access.Grant, error) {
	return ctx, access.Grant{Role: access.Deploy, Account: "default"}, nil
}

func TestADeployTokenDeploysAndSaysWhatItMayNotUndo(t *testing.T) {
	for _, c := range []struct {
		rollout wire.Rollout
		status  int
		says    string
	}{
		{wire.Rollout{ID: "ours", State: wire.RolloutDone}, 0, "Open http://a:8080/"},
		{wire.Rollout{ID: "ours", State: wire.RolloutFailed, NewHost: "new"}, 1, "host a remains, because this token may not delete it"},
		{wire.Rollout{ID: "ours", State: wire.RolloutFailed}, 1, "app notes remains, because this token may not delete it"},
	} {
		d := &deployer{app: wire.App{Rollout: &c.rollout}}
		deploying(t, d, build.Limits{})
		got := newShell(t, shipper{d}).run("deploy --host a", appFolder(t, goodConfig))
		equal(t, got.status, c.status)
		contains(t, got.stdout+got.stderr, c.says)
		equal(t, d.history(), "upload; deploy notes a")
	}
}
