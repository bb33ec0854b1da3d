package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// hosts serves a fixed list, and notes each change that it is asked for.
type hosts struct {
	stub
	all   []wire.Host
	asked chan string
}

func oneHost() *hosts {
	return &hosts{all: []wire.Host{{Name: "a", App: "notes", Incarnation: "first", State: "asleep"}}, asked: make(chan string, 16)}
}

func (h *hosts) Hosts(_ context.Context, q wire.HostQuery) (wire.HostPage, error) {
	rest := h.all[slices.IndexFunc(h.all, func(host wire.Host) bool { return host.Name == q.After })+1:]
	if len(rest) <= q.Limit {
		return wire.HostPage{Hosts: rest}, nil
	}
	return wire.HostPage{Hosts: rest[:q.Limit], Next: rest[q.Limit-1].Name}, nil
}

func (h *hosts) Host(_ context.Context, name string) (wire.Host, error) {
	if name != h.all[0].Name {
		return wire.Host{}, fault.New(fault.NotFound, "no host <%s>", name)
	}
	return h.all[0], nil
}

func (h *hosts) note(what ...any) (wire.Host, error) {
	h.asked <- strings.TrimSpace(fmt.Sprintln(what...))
	return h.all[0], nil
}

type ctx = context.Context

func (h *hosts) Wake(_ ctx, name string, detach bool) (wire.Host, error) {
	return h.note("wake", name, detach)
}
func (h *hosts) Sleep(_ ctx, name string, detach bool) (wire.Host, error) {
	return h.note("sleep", name, detach)
}
func (h *hosts) Stop(_ ctx, name string, detach bool) (wire.Host, error) {
	return h.note("stop", name, detach)
}
func (h *hosts) Start(_ ctx, name string, detach bool) (wire.Host, error) {
	return h.note("start", name, detach)
}
func (h *hosts) Restart(_ ctx, name string, detach bool) (wire.Host, error) {
	return h.note("restart", name, detach)
}

func (h *hosts) CreateHost(_ ctx, req wire.CreateHost, key string) (wire.Host, error) {
	return h.note("create", req.Name, req.App, req.Region, req.Node, req.IsBare(), key != "")
}

func (h *hosts) DeleteHost(_ ctx, name string, req wire.DeleteHost, detach bool) error {
	_, err := h.note("delete", name, req, detach)
	return err
}

func (h *hosts) Fence(_ ctx, name string, req wire.FenceRequest, detach bool) (wire.Evidence, error) {
	evidence := wire.Evidence{Host: name, Generation: req.Generation, Owner: req.Owner}
	if !detach {
		evidence.Proof = "cgroup-empty"
	}
	_, err := h.note("fence", name, req)
	return evidence, err
}

func (h *hosts) Unfence(_ ctx, name string, fence wire.Fence) (wire.Lift, error) {
	_, err := h.note("unfence", name, fence)
	return wire.Lift{Lifted: fence.Owner != ""}, err
}

func (h *hosts) Logs(_ ctx, _ string, _ wire.LogQuery, emit func([]wire.LogLine) error) error {
	return emit([]wire.LogLine{{Source: "app", Text: h.all[0].Reason}})
}

func TestEachHostCommandAsksForWhatItSays(t *testing.T) {
	node := oneHost()
	sh := newShell(t, node)
	for _, c := range []struct{ line, asked, printed string }{
		{"create a --app notes --region r --node n", "create a notes r n true true", "Open http://a:8080/"},
		{"wake a", "wake a false", "a is asleep."},
		{"sleep a --detach", "sleep a true", "Asked a to sleep"},
		{"stop a", "stop a false", "a is"},
		{"start a", "start a false", "a is"},
		{"restart a", "restart a false", "a is"},
		{"fence a --generation 2 --owner me", "fence a {2 false me}", "gone (cgroup-empty)"},
		{"fence a --generation 3 --exclusive --detach", "fence a {3 true }", "may still be running"},
		{"unfence a --generation 2 --owner me", "unfence a {2 me}", "Lifted"},
		{"unfence a --generation 2", "unfence a {2 }", "no fence"},
		{"delete a --yes", "delete a {first false false} false", "Deleted a."},
		{"delete a -y --purge --incarnation old --detach", "delete a {old true false} true", "being deleted"},
	} {
		sh.run("host " + c.line).prints(c.printed)
		equal(t, <-node.asked, c.asked)
		equal(t, len(decode[map[string]any](sh.run("host "+c.line, "--json").prints())) > 0, true)
		equal(t, <-node.asked, c.asked)
	}
}

func TestARefusalKeepsTheNodesCodeAndAnyNameArrivesWhole(t *testing.T) {
	sh := newShell(t, oneHost())
	for _, name := range []string{"b", ".", "..", "a/wake", "a?x#y", "%41"} {
		sh.run("host show", name).fails(1, fault.NotFound, "<"+name+">")
		sh.run("host show --json", name).failsInJSON(1, fault.NotFound, "<"+name+">")
	}
}

func TestListFollowsEveryPageAndIsAlwaysAnArray(t *testing.T) {
	equal(t, newShell(t, &hosts{}).run("host list --json").stdout, "[]\n")
	node := &hosts{}
	for i := range 2*wire.MaxPage + 1 {
		node.all = append(node.all, wire.Host{Name: fmt.Sprintf("h%04d", i)})
	}
	listed := decode[[]wire.Host](newShell(t, node).run("host list --json"))
	equal(t, slices.EqualFunc(listed, node.all, func(a, b wire.Host) bool { return a.Name == b.Name }), true)
}

func TestDeleteNeedsAClearYes(t *testing.T) {
	node := oneHost()
	sh := newShell(t, node)
	sh.typed = "n\n"
	contains(t, sh.run("host delete a").stderr, "and its data?", "was not deleted")
	for typed, deletes := range map[string]bool{"\n": false, "n\n": false, "yes?\n": false, "y\n": true, "YES\r\n": true} {
		sh.typed = typed
		got := sh.run("host delete a --purge")
		contains(t, got.stderr, "erase its data for good? [y/N]")
		equal(t, got.status == 0, deletes)
		equal(t, len(node.asked) == 1, deletes)
		if len(node.asked) == 1 {
			<-node.asked
		}
	}
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const text = "é\x1b[2J\r\a\x7f\u009b\u202eend"
	node := oneHost()
	node.all[0].Reason, node.all[0].LastFailure = text, &wire.Failure{Message: text}
	sh := newShell(t, node)
	for _, args := range [][]string{{"host", "list"}, {"host", "show", "a"}, {"host", "wake", "a"}, {"logs", "a"}, {"host", "show", text}} {
		for _, form := range []string{"--json=false", "--json"} {
			got := sh.run(form, args...)
			contains(t, got.stdout+got.stderr, "é", "end")
			if strings.ContainsAny(got.stdout+got.stderr, "\x1b\r\a\x7f\u009b\u202e") {
				t.Errorf("%q %s printed %q and %q", args, form, got.stdout, got.stderr)
			}
		}
	}
	equal(t, decode[wire.LogLine](sh.run("logs a --json")).Text, text)
}

// interrupter interrupts the command once its call has arrived.
type interrupter struct {
	stub
	interrupt func()
}

func (i interrupter) Wake(ctx ctx, _ string, _ bool) (wire.Host, error) {
	return wire.Host{}, i.Logs(ctx, "", wire.LogQuery{}, nil)
}

func (i interrupter) Logs(ctx ctx, _ string, _ wire.LogQuery, _ func([]wire.LogLine) error) error {
	i.interrupt()
	<-ctx.Done()
	return ctx.Err()
}

func TestAnInterruptFailsAWaitButEndsAFollowedLog(t *testing.T) {
	interrupted := func(line string) outcome {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		sh := newShell(t, interrupter{interrupt: interrupt})
		sh.ctx = ctx
		return sh.run(line)
	}
	interrupted("host wake a").fails(1, fault.Cancelled, "continues")
	equal(t, interrupted("logs a -f").status, 0)
}
