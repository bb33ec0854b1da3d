package rollouts

import (
	"fmt"
	"net/http"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// problems checks the hosts that are listed with a problem, as in "ada.localhost:held".
func (s site) problems(want ...string) {
	s.t.Helper()
	var got []string
	for _, h := range rig.Decode[wire.HostPage](s.t, s.Call(http.MethodGet, "/v1/hosts?problem=any", "").Is(s.t, http.StatusOK).Body).Hosts {
		got = append(got, h.Name+":"+h.Problem)
	}
	rig.Equal(s.t, "the hosts with a problem", fmt.Sprint(got), fmt.Sprint(want))
}

func TestARetryAndARollbackHaveThePresentVariablesAndASecondRollbackSaysWhyNot(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob)
	first := s.Host(ada).Build
	s.Run("env", "set", "SUFFIX=-old", "--secret", "--app", "app")
	s.deployFails(release{version: "2", args: []string{"-needs=KEY"}})
	s.Run("env", "set", "SUFFIX=-new", "KEY=1", "--secret", "--app", "app")
	s.Run("host", "retry", ada)
	s.serves(ada, "2-new")
	s.Run("rollout", "retry", "app")
	s.serves(bob, "2-new")
	rig.Equal(t, "entries in the book", len(s.report().Book), 0)

	s.Run("env", "set", "SUFFIX=-newest", "--secret", "--app", "app")
	dry := rig.JSON[wire.RolledBack](s.Node, "rollout", "rollback", "app", "--dry-run")
	rig.Equal(t, "the target", [2]string{dry.To, rig.JSON[wire.App](s.Node, "app", "show", "app").RollsBackTo}, [2]string{first, first})
	rig.Contains(t, s.Run("rollout", "rollback", "app"), "on 2 hosts")
	s.serves(ada, "1-newest")
	s.serves(bob, "1-newest")
	rig.Contains(t, s.Refuses("conflict", "rollout", "rollback", "app"), "already rolled back", "no earlier build")
	s.Refuses("conflict", "rollout", "rollback", "app", "--dry-run")
}

func TestAMigrationBindsItsHostIfAndOnlyIfItChangesSavedData(t *testing.T) {
	s := open(t, lone(t), "app", ada)
	s.add(ada, "12")
	s.deploy(release{version: "1", migrate: []string{"SELECT 1", "-write=euros"}})
	for _, step := range []struct {
		name    string
		migrate []string
		changes bool
	}{
		{"rows", []string{"UPDATE rows SET value = value * 100"}, true},
		{"a HOME file", []string{"SELECT 1", "-write=cents"}, true},
		{"only the same", []string{"UPDATE rows SET value = value; PRAGMA user_version = 0", "-write=euros"}, false},
	} {
		s.deploy(release{version: step.name, migrate: step.migrate})
		if step.changes {
			rig.Contains(t, s.Refuses("conflict", "rollout", "rollback", "app"), ada, "--with-data")
			s.serves(ada, step.name)
			s.advises("1 stranded ["+ada+"]", "deploy rollback-keep-data rollback-with-data")
			s.Run("rollout", "rollback", "app", "--with-data")
		} else {
			s.Run("rollout", "rollback", "app")
		}
		s.serves(ada, "1")
		s.has(ada, "/rows", "12")
	}
}

func TestASleeperWhoseRowsBreakAMigrationIsListedAloneAndHaltsTheRestUnlessThatIsTolerated(t *testing.T) {
	s := open(t, lone(t), "app", bob, ada)
	s.create(cyd, "")
	s.add(ada, "twice")
	s.add(ada, "twice")
	s.Run("host", "sleep", ada)
	unique := release{version: "2", migrate: []string{"CREATE UNIQUE INDEX IF NOT EXISTS once ON rows (value)"}}
	s.deploy(unique)
	s.awaitServing(ada, "1")
	report := s.ends(wire.RolloutFailed)
	rig.Equal(t, "the halt", report.Halt.Host+" "+report.Halt.Reason, ada+" migrate-failed")
	rig.Equal(t, "the attempts", [3]string{s.line(ada).Attempt, s.line(bob).Attempt, s.line(cyd).Attempt + s.line(cyd).Reason}, [3]string{"failed", "", ""})
	rig.Equal(t, "the host that never woke is kept back", s.line(cyd).Halted, true)
	s.problems(ada + ":rollout-halted")
	s.advises("1 went-back ["+ada+"], 1 passed [], 1 unreached []", "logs deploy retry rollback")
	summary := rig.Decode[wire.Summary](t, s.Call(http.MethodGet, "/v1/summary", "").Is(t, http.StatusOK).Body)
	rig.Equal(t, "the summary", fmt.Sprint(summary.Problems), "[{rollout-halted 1 [ada.localhost] [app]}]")
	rig.Equal(t, "the app's problem", rig.JSON[wire.App](s.Node, "app", "show", "app").Problem, wire.RolloutHalted)
	rig.Contains(t, s.Run("rollout", "status", "app"), "the rollout is halted", "torpor rollout retry app")
	rig.Await(t, "the metrics to show the halt", func() bool {
		return s.Metric("torpor_cluster_rollouts_halted") == 1 && s.Metric("torpor_cluster_hosts_build_failed") == 1
	})

	// The failed host is awake and first by name, but would be a poor canary.
	unique.tolerate = 1
	rig.Contains(t, s.Run(s.deployArgs(unique, nil)...), "It failed on 1 host, of 1 tolerated: "+ada)
	s.serves(cyd, "2")
	s.awaitServing(ada, "1")
	s.problems(ada + ":build-failed")
	s.advises("1 went-back ["+ada+"], 2 passed []", "logs retry-host deploy rollback")
	rig.Equal(t, "a rollout is halted", s.report().Halt != nil, false)

	// A rotated key reaches the failed host on its own build. A pinned host is named.
	s.Run("host", "pin", cyd, s.Host(cyd).Build)
	set := s.Try("env", "set", "SUFFIX=-new", "--secret", "--app", "app").Exits(t, 0)
	rig.Contains(t, set.Stderr, "does not reach 1 host: "+cyd)
	rig.Equal(t, "the pinned host's config is pending", s.Host(cyd).ConfigPending, true)
	s.awaitServing(ada, "1-new")
}

func TestAVariableThatCrashesTheAppIsBlamedUntilItIsUnset(t *testing.T) {
	s := open(t, lone(t), "app", ada)
	s.Refuses("deploy-failed", "env", "set", "BREAK=1", "--app", "app")
	entry := s.report().Book[0]
	rig.Equal(t, "the blame", fmt.Sprint(entry.Blames, entry.Variables), "variables[BREAK]")
	rig.Contains(t, s.Run("rollout", "status", "app"), "variables BREAK failed on "+ada)
	s.advises("1 went-back ["+ada+"]", "logs set-variables rollback")
	s.Run("env", "unset", "BREAK", "--app", "app")
	rig.Equal(t, "entries in the book", len(s.ends(wire.RolloutDone).Book), 0)
	s.serves(ada, "1")
	rig.Equal(t, "the canary's attempt", s.line(ada).Attempt, "")
	s.problems()
}

func TestASwapThatHasBegunSaysSoWhenItIsCancelledAndCompletes(t *testing.T) {
	s := open(t, lone(t), "app", ada)
	begin, settle := s.Failpoint("operation-begun", ada), s.Failpoint("settling", ada)
	s.deploy(release{version: "2"}, "--detach")
	rig.Contains(t, s.Refuses("conflict", "op", "cancel", s.awaitOp(ada, "campaign", "running").ID), "already begun", "torpor rollout rollback app")
	begin()
	rig.Contains(t, s.Refuses("conflict", "op", "cancel", s.awaitOp(ada, "campaign", "awaiting-health").ID), "already begun")
	settle()
	s.ends(wire.RolloutDone)
	s.serves(ada, "2")
}
