package rollouts

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// noted is a release that notes its starts, and sleeps only when it is told to.
func noted(version string, config ...string) release {
	return release{version: version, args: []string{"-journal"}, config: append([]string{`idle = "1h"`}, config...)}
}

// watched is probed often. A slow machine never fails that probe.
func watched(version string) release {
	return noted(version, "[watchdog]", `interval = "50ms"`, `timeout = "1m"`, "failures = 2")
}

// openWith deploys a first release, and wakes its hosts.
func openWith(t *testing.T, n *rig.Node, app string, first release, hosts ...string) site {
	t.Helper()
	s := site{Node: n, t: t, app: app, lulls: true}
	s.deploy(first)
	for _, host := range hosts {
		s.create(host, "")
		s.serves(host, first.version)
	}
	return s
}

// started requires the versions of all the starts that a host has had.
func (s site) started(host, versions string) {
	s.t.Helper()
	rig.Equal(s.t, "the starts of "+host, strings.Join(s.Journal(host), " "), versions)
}

// sicken makes a host's present process fail its probe.
func (s site) sicken(host string) (cure func()) {
	return s.SetSwitch(host, "sick-"+rig.OwnPID(s.t, s.Host(host).PID))
}

// stream keeps a request in flight on a host.
func (s site) stream(host string) (end func()) {
	body := s.Stream(s.Request(http.MethodGet, host, "/stream", ""))
	return func() { rig.Must(s.t, body.Close()) }
}

// ops returns the operations that a source has asked for on a host, oldest first.
func (s site) ops(host, source string) []wire.Operation {
	s.t.Helper()
	list := rig.Decode[wire.OperationList](s.t, s.Call(http.MethodGet, "/v1/operations?all=true&host="+host, "").Is(s.t, http.StatusOK).Body)
	return slices.DeleteFunc(list.Operations, func(op wire.Operation) bool { return !slices.Contains(op.Sources, source) })
}

// awaitOp waits until a source's newest operation on a host is in a state.
func (s site) awaitOp(host, source, state string) (op wire.Operation) {
	s.t.Helper()
	defer func() {
		if op.State != state {
			s.t.Log(s.Try("op", "list", "--all").Text())
		}
	}()
	rig.Await(s.t, "the "+source+" operation on "+host+" to be "+state, func() bool {
		if ops := s.ops(host, source); len(ops) > 0 {
			op = ops[len(ops)-1]
		}
		return op.State == state
	})
	return op
}

// waits requires that "op show" explains a wait with a code and the given words, and that its link leads somewhere.
func (s site) waits(op wire.Operation, code string, words ...string) {
	s.t.Helper()
	rig.Contains(s.t, s.Run("op", "show", op.ID), append(words, "waiting", code+": ")...)
	shown := rig.Decode[wire.Operation](s.t, s.Call(http.MethodGet, "/v1/operations/"+op.ID, "").Is(s.t, http.StatusOK).Body)
	s.Call(http.MethodGet, shown.Blocker.Link, "").Is(s.t, http.StatusOK)
}

func (s site) waitsBehind(op, first wire.Operation) {
	s.t.Helper()
	s.waits(op, "operation-conflict", "operation "+first.ID+" (", "/v1/operations/"+first.ID+")")
}

func (s site) awaitEmptyQueue() {
	s.t.Helper()
	rig.Await(s.t, "the queue to empty", func() bool {
		return len(rig.Decode[wire.OperationList](s.t, s.Call(http.MethodGet, "/v1/operations", "").Is(s.t, http.StatusOK).Body).Operations) == 0
	})
}

func (s site) betaArgs(r release, hosts string, flags ...string) []string {
	r.app = s.app
	return append([]string{"beta", "start", r.folder(s.t, s.Node), "--hosts", hosts}, flags...)
}

func (s site) startBeta(r release, hosts string, flags ...string) wire.Beta {
	s.t.Helper()
	return rig.JSON[wire.Beta](s.Node, s.betaArgs(r, hosts, flags...)...)
}

func (s site) awaitBeta(state string) (b wire.Beta) {
	s.t.Helper()
	rig.Await(s.t, "the beta to be "+state, func() bool {
		b = rig.Decode[wire.Beta](s.t, s.Call(http.MethodGet, "/v1/apps/"+s.app+"/beta", "").Is(s.t, http.StatusOK).Body)
		return b.State == state
	})
	return b
}
