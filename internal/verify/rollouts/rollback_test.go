package rollouts

import (
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestARollbackWinsAtEveryStageOfARollout(t *testing.T) {
	n := lone(t)
	for _, stage := range []struct{ app, failpoint, on string }{
		{"planning", "rollout-trying", ""}, {"marking", "trial-begun", "a"}, {"starting", "migrated", "a"}, {"settling", "settling", "a"},
		{"spreading", "migrated", "b"}, {"observing", "settling", "b"}, {"done", "", ""},
	} {
		hosts := map[string]string{"": stage.app, "a": "a." + stage.app + ".localhost", "b": "b." + stage.app + ".localhost"}
		s := open(t, n, stage.app, hosts["a"], hosts["b"])
		first, subject := s.Host(hosts["a"]).Build, hosts[stage.on]
		s.add(hosts["a"], "old")
		release2 := s.Failpoint(stage.failpoint, subject)
		s.deploy(release{version: "2", migrate: []string{addTable}}, "--detach")
		switch stage.failpoint {
		case "":
			s.ends(wire.RolloutDone)
		case "settling":
			s.awaitServing(subject, "2")
		default:
			s.AwaitFailpoint(stage.failpoint, subject)
		}
		if stage.failpoint == "rollout-trying" {
			s.Run("rollout", "rollback", stage.app, "--with-data", "--detach")
			release2()
		} else {
			s.Run("rollout", "rollback", stage.app, "--with-data")
			release2()
		}
		s.ends(wire.RolloutRolledBack)
		for _, host := range []string{hosts["a"], hosts["b"]} {
			s.serves(host, "1")
			s.has(host, "/tables", "rows")
			line := s.line(host)
			rig.Equal(t, "the builds of "+host, [3]string{line.Installed, line.Good, line.HeldBy}, [3]string{first, first, ""})
		}
		s.has(hosts["a"], "/rows", "old")
	}
}

func TestAPlainRollbackTakesBackTheHostsWhoseSchemaIsUnchangedAndKeepsTheirWrites(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob, cyd)
	s.Refuses("conflict", "rollout", "rollback", "app")
	s.deploy(release{version: "2"})
	s.add(ada, "new")
	s.Run("host", "sleep", cyd)
	took := map[string]bool{}
	for _, h := range rig.JSON[wire.RolledBack](s.Node, "rollout", "rollback", "app", "--dry-run").Hosts {
		took[h.Name] = h.TookWrites
	}
	rig.Equal(t, "who took writes", [3]bool{len(took) == 3, took[ada], took[bob]}, [3]bool{true, true, false})
	s.serves(ada, "2")

	s.Run("rollout", "rollback", "app")
	rig.Equal(t, "processes of the sleeper", len(s.Processes(cyd)), 0)
	for _, host := range []string{ada, bob, cyd} {
		s.serves(host, "1")
	}
	s.has(ada, "/rows", "new")
	s.deploy(release{version: "2"})
	s.serves(bob, "2")
}
