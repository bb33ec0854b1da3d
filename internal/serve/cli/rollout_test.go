package cli

import (
	"fmt"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// steered has a failure book at attempt 2, and a host whose schema has changed.
type steered struct{ *hosts }

func (s steered) PauseRollout(_ ctx, app string, paused bool) (wire.Rollout, error) {
	_, err := s.note("pause", app, paused)
	return wire.Rollout{App: app}, err
}

func (s steered) RetryRollout(_ ctx, app string, req wire.Retry) (wire.Retried, error) {
	_, err := s.note("retry", app, req)
	return wire.Retried{Started: req.Attempt == 2, Rollout: wire.Rollout{App: app, State: wire.RolloutDone, Swapped: 3}}, err
}

// App has a build in its book that a later one has replaced, and after it a beta's.
func (steered) App(ctx, string) (wire.App, error) {
	book := []wire.BookEntry{{Build: "old", RetryReplaces: "later"}, {Build: "beta", RetryNeedsBuild: true}}
	return wire.App{Name: "x", Rollout: &wire.Rollout{ID: "seen", Build: "old"}, Book: book}, nil
}

func (s steered) Rollback(_ ctx, app string, req wire.Rollback, detach bool) (wire.RolledBack, error) {
	_, err := s.note("rollback", app, req, detach)
	return wire.RolledBack{From: "new", To: "old", Hosts: []wire.HostRollback{{Name: "a", Point: "1.2", TookWrites: true, Held: req.Data == ""}}}, err
}

func (s steered) Pin(_ ctx, name string, req wire.Pin, detach bool) (wire.Host, error) {
	return s.note("pin", name, req, detach)
}

func (s steered) RetryHost(_ ctx, name string, req wire.Retry, detach bool) (wire.Host, error) {
	return s.note("retry host", name, req, detach)
}

func (s steered) Operations(_ ctx, query wire.OperationQuery) (wire.OperationList, error) {
	_, err := s.note("list", query)
	return wire.OperationList{Operations: []wire.Operation{{Blocker: &wire.Blocker{Message: "it is moving"}}}}, err
}

func (s steered) Operation(_ ctx, id string) (wire.Operation, error) {
	_, err := s.note("show", id)
	return wire.Operation{Blocker: &wire.Blocker{}}, err
}

func (s steered) CancelOperation(_ ctx, id string) (wire.Operation, error) {
	_, err := s.note("cancel", id)
	return wire.Operation{Host: "a", Action: "restart"}, err
}

func (steered) Report(ctx, string) (report wire.Report, _ error) {
	for i := range listedHosts + 2 {
		report.Hosts = append(report.Hosts, wire.HostReport{Name: fmt.Sprint("sleeper", i), Untried: true})
	}
	report.Hosts = append(report.Hosts, wire.HostReport{Name: "last", HeldBy: "bad"})
	report.Book = []wire.BookEntry{{Build: "bad", Reason: "exited"}}
	return report, nil
}

func TestRolloutAndOperationCommandsAskForWhatTheySay(t *testing.T) {
	node := steered{oneHost()}
	sh := newShell(t, node)
	for _, c := range []struct{ line, asked, mention string }{
		{"rollout pause x", "pause x true", "rollout resume x"},
		{"rollout resume x", "pause x false", "Resumed"},
		{"rollout retry x --attempt 2 --build b", "retry x {b 2 }", "passed on 3 hosts"},
		{"rollout retry x --attempt 1", "retry x { 1 seen}", "Nothing was done"},
		{"rollout rollback x --dry-run", "rollback x { true } false", "has writes set aside"},
		{"host pin a b", "pin a {b} false", "is pinned"},
		{"host unpin a --detach", "pin a {} true", ""},
		{"host retry a --attempt 2", "retry host a { 2 } false", ""},
		{"op list --all --host a", "list {true a}", "it is moving"},
		{"op show 7", "show 7", "only an operator"},
		{"op cancel 7", "cancel 7", "the restart of a"},
	} {
		sh.run(c.line).prints(c.mention)
		equal(t, <-node.asked, c.asked)
	}
	const announcement = "About to roll back x from build new to old. The variables stay as they are.\n"
	for _, c := range []struct{ line, asked, mention string }{
		{"rollout rollback x --with-data", "rollback x {with-data false } false", "Rolled back x"},
		{"rollout rollback x --keep-data --detach", "rollback x {keep-data false } true", "Rolling back x"},
	} {
		equal(t, sh.run(c.line).prints(c.mention).stderr, announcement)
		equal(t, <-node.asked, "rollback x { true } false")
		equal(t, <-node.asked, c.asked)
	}
	bound := sh.run("rollout rollback x")
	bound.stderr = strings.TrimPrefix(bound.stderr, announcement)
	bound.fails(1, fault.Conflict, "1 host: a", "--with-data, which sets their later writes aside", "--keep-data")
}

func TestAStatusShortensOnlyTheHostsThatNeedNoAttention(t *testing.T) {
	sh := newShell(t, steered{oneHost()})
	short := sh.run("rollout status x").prints("and 2 more", "held to bad", "exited")
	equal(t, strings.Count(short.stdout, "sleeper"), listedHosts)
	equal(t, strings.Count(sh.run("rollout status x --all").prints("not yet tried").stdout, "sleeper"), listedHosts+2)
}

func TestARetryThatIsADowngradeSaysSoFirstAndAsksOnATerminal(t *testing.T) {
	node := steered{oneHost()}
	sh := newShell(t, node)
	const line, warning = "rollout retry x --attempt 2 --build ol", "downgrade: if build old passes, it replaces the later build later on every host of x"
	for _, c := range []struct {
		typed, flags string
		asks, goes   bool
	}{{"", "", false, true}, {"n\n", "", true, false}, {"y\n", "", true, true}, {"n\n", " --yes", false, true}} {
		sh.typed = c.typed
		ran := sh.run(line + c.flags)
		equal(t, strings.Contains(ran.stderr, warning), true)
		equal(t, strings.Contains(ran.stderr, "[y/N]"), c.asks)
		equal(t, strings.Contains(ran.stdout, "Deployed"), c.goes)
		if c.goes {
			equal(t, <-node.asked, "retry x {ol 2 seen}")
		}
		equal(t, len(node.asked), 0)
	}
	equal(t, strings.Contains(sh.run("rollout retry x --attempt 2 --yes").stderr, warning), true)
}
