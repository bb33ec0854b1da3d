package rollouts

import (
	"strings"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// Each stage has an app of its own, so that one kill meets them all.
func TestKillingTheLeaderOrTheCanarysNodeAtAnyStageRepeatsNoMigrationAndStrandsNothing(t *testing.T) {
	for _, victim := range []string{"leader", "holder"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			c := rig.Found(t, rig.Options{}, "c1", "control")
			c.Join("c2", "control")
			c.Join("c3", "control")
			holder, other := c.Join("holder", "worker"), c.Join("other", "worker,edge")
			leader := c.Leader(other)
			var sites []site
			var releases []func()
			for _, stage := range []string{"rollout-trying", "trial-begun", "migrating", "migrated", "settling", "rollout-swapping", "restoring"} {
				s, host := open(t, other, stage), stage+".localhost"
				s.create(host, holder.Name)
				s.add(host, "old")
				next := release{version: "2", migrate: []string{"INSERT INTO rows VALUES ('migrated')"}}
				at, subject := holder, host
				switch {
				case strings.HasPrefix(stage, "rollout-"):
					at, subject = leader, stage
				case stage == "restoring":
					at, next.args = leader, []string{"-exit=1"}
				case stage == "migrating":
					releases = append(releases, holder.SetSwitch(host, "hold-migrate"))
				}
				releases = append(releases, at.Failpoint(stage, subject))
				before := s.Host(host).Replication.Point
				s.deploy(next, "--detach")
				switch stage {
				case "settling":
					s.awaitServing(host, "2")
				case "migrating":
					// The trial's mark is one round, and the migration's row the next.
					rig.Await(t, "half a migration to be saved", func() bool { return roundsSince(t, before, s.Host(host).Replication.Point) >= 2 })
				default:
					at.AwaitFailpoint(stage, subject)
				}
				sites = append(sites, s)
			}

			map[string]*rig.Node{"leader": leader, "holder": holder}[victim].Kill()
			for _, release := range releases {
				release()
			}
			for _, s := range sites {
				host := s.app + ".localhost"
				if s.app == "restoring" {
					s.ends(wire.RolloutFailed)
					s.serves(host, "1")
					s.has(host, "/rows", "old")
					continue
				}
				s.ends(wire.RolloutDone)
				s.serves(host, "2")
				s.has(host, "/rows", "old", "migrated")
			}
			rig.Await(t, "the queue to empty", func() bool { return len(rig.JSON[[]wire.Operation](other, "op", "list")) == 0 })
		})
	}
}

func roundsSince(t *testing.T, before, now string) int {
	t.Helper()
	from, err := claim.ParsePosition(before)
	rig.Must(t, err)
	to, err := claim.ParsePosition(now)
	rig.Must(t, err)
	return int(to.Round) - int(from.Round)
}
