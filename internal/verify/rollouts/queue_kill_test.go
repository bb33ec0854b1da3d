package rollouts

import (
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// Each pair of a source and a stage has a host of its own, so that one kill meets them all.
func TestALeaderKilledWithOperationsOfEverySourceInEveryStateLosesNoneAndRunsNoneTwice(t *testing.T) {
	t.Parallel()
	c := rig.Found(t, rig.Options{}, "c1", "control")
	c.Join("c2", "control")
	c.Join("c3", "control")
	holder := c.Join("holder", "worker,edge")
	leader := c.Leader(holder)
	const waiting, begun, done, settling = "waiting", "operation-begun", "operation-done", "settling"
	name := func(source, stage string) string { return source + "." + stage + ".localhost" }
	type pair struct{ source, stage, starts string }
	var pairs []pair
	var releases []func()
	prepare := func(s site, source, starts string, stages ...string) {
		for _, stage := range stages {
			host := name(source, stage)
			s.create(host, "")
			s.add(host, "old")
			pairs = append(pairs, pair{source, stage, starts})
			if stage == settling {
				releases = append(releases, holder.Failpoint(stage, host))
			} else if stage != waiting {
				leader.Failpoint(stage, host)
			}
		}
	}
	next := noted("2")
	next.migrate = []string{"INSERT INTO rows VALUES ('migrated')"}

	s := openWith(t, holder, "restarted", watched("1"))
	s.Run("maintenance", "set", "--concurrency", "10")
	for _, source := range []string{"manual", "maintenance", "watchdog"} {
		prepare(s, source, "1 1", begun, done)
	}
	// A restart waits behind a job that has begun, so its host starts twice more.
	prepare(s, "manual", "1 1 1", waiting)
	leader.Failpoint(begun, name("manual", waiting))
	s.Run("maintenance", "run", "--host", name("manual", waiting), "--detach")
	leader.AwaitFailpoint(begun, name("manual", waiting))
	s.Run("host", "restart", name("manual", waiting), "--detach")
	for _, stage := range []string{begun, done} {
		s.Run("host", "restart", name("manual", stage), "--detach")
		s.Run("maintenance", "run", "--host", name("maintenance", stage), "--detach")
		s.sicken(name("watchdog", stage))
	}

	tried := openWith(t, holder, "tried", noted("1"))
	prepare(tried, "beta", "1 2", waiting, begun, done, settling)
	releases = append(releases, tried.stream(name("beta", waiting)))
	tried.startBeta(next, strings.Join([]string{name("beta", waiting), name("beta", begun), name("beta", done), name("beta", settling)}, ","), "--detach")

	spread := openWith(t, holder, "spread", noted("1"), ada)
	prepare(spread, "campaign", "1 2", waiting, begun, done, settling)
	prepare(spread, "maintenance", "1 2", settling)
	prepare(spread, "manual", "1 2", settling)
	s.Run("host", "sleep", name("maintenance", settling))
	s.Run("rollout", "hold", "spread", "--host", name("manual", settling)) // it stays awake, for a pin to swap
	s.Run("rollout", "hold", "spread", "--host", name("campaign", waiting))
	build := spread.deploy(next, "--host", ada, "--detach").Build
	s.awaitOp(ada, "campaign", "done")
	s.Run("maintenance", "run", "--host", name("maintenance", settling), "--update", "--detach")
	s.Run("host", "pin", name("manual", settling), build, "--detach")

	reach := func(p pair) (op wire.Operation) {
		host := name(p.source, p.stage)
		if p.stage == begun || p.stage == done {
			leader.AwaitFailpoint(p.stage, host)
		}
		switch {
		case p.stage == waiting:
			return s.awaitOp(host, p.source, "waiting")
		case p.stage == settling, p.stage == done && p.starts == "1 2":
			return s.awaitOp(host, p.source, "awaiting-health")
		}
		return s.awaitOp(host, p.source, "running")
	}
	ids := map[pair]string{}
	for _, p := range pairs {
		ids[p] = reach(p).ID
	}
	// Policy holds these, and would have held those above too.
	s.Run("maintenance", "set", "--health", "off", "--enabled", "off")
	for _, source := range []string{"maintenance", "watchdog"} {
		prepare(s, source, "1 1", waiting)
	}
	s.Run("maintenance", "run", "--host", name("maintenance", waiting))
	s.sicken(name("watchdog", waiting))
	for _, p := range pairs[len(ids):] {
		ids[p] = reach(p).ID
	}

	leader.Kill()
	c.Leader(holder)
	for _, release := range releases {
		release()
	}
	s.Run("maintenance", "set", "--health", "on", "--enabled", "on")
	s.Run("rollout", "release", "spread", "--host", name("campaign", waiting))
	for _, p := range pairs {
		host := name(p.source, p.stage)
		rig.Equal(t, "the operation that ended on "+host, s.awaitOp(host, p.source, "done").ID, ids[p])
	}
	s.awaitEmptyQueue()
	tried.awaitBeta(wire.BetaReady)
	spread.ends(wire.RolloutDone)
	for _, p := range pairs {
		host, rows := name(p.source, p.stage), []string{"old"}
		s.started(host, p.starts)
		if p.starts == "1 2" {
			rows = append(rows, "migrated")
		}
		s.has(host, "/rows", rows...)
	}
}
