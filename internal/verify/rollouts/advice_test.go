package rollouts

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func (s site) show() wire.App { return rig.JSON[wire.App](s.Node, "app", "show", s.app) }

// advises waits for the app's advice: its groups, as in "1 held [ada.localhost], 2 passed []", and the actions of its steps.
func (s site) advises(affected, actions string) {
	s.t.Helper()
	last := ""
	rig.Await(s.t, "the advice "+affected+"; "+actions, func() bool {
		var groups, steps []string
		if advice := s.report().Advice; advice != nil {
			for _, group := range advice.Affected {
				groups = append(groups, fmt.Sprint(group.Hosts, " ", group.Effect, " ", group.Examples))
			}
			for _, step := range advice.Steps {
				steps = append(steps, step.Action)
			}
		}
		if got := strings.Join(groups, ", ") + "; " + strings.Join(steps, " "); got != last {
			s.t.Log("the advice is", got)
			last = got
		}
		return last == affected+"; "+actions
	})
}

func TestAFailedCanaryNamesItsRollbackAndItsRetryIsADowngradeAfterALaterDeploy(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob)
	second := s.deploy(release{version: "2"}).Build
	s.advises("", "")
	mend := s.SetSwitch(ada, "fail-new")
	rig.Contains(t, s.deployFails(release{version: "3"}, "--host", ada), "Who is affected", "1 host not reached", "What to do", "torpor rollout retry app", "torpor rollout rollback app")
	mend()
	s.advises("1 went-back ["+ada+"], 1 unreached []", "logs deploy retry rollback")
	failed, dry := s.show(), rig.JSON[wire.RolledBack](s.Node, "rollout", "rollback", "app", "--dry-run")
	third := failed.Rollout.Build
	rig.Equal(t, "the app's rollback", [2]string{failed.RollsBackFrom, failed.RollsBackTo}, [2]string{third, second})
	rig.Equal(t, "the real rollback", [2]string{dry.From, dry.To}, [2]string{third, second})
	rig.Equal(t, "what a retry replaces", failed.Book[0].RetryReplaces, "")

	fourth := s.deploy(release{version: "4"})
	s.advises("", "")
	rig.Equal(t, "what a retry replaces after a later deploy", s.show().Book[0].RetryReplaces, fourth.Build)
	rig.Equal(t, "whether its retry needs the build", [2]bool{failed.Book[0].RetryNeedsBuild, s.show().Book[0].RetryNeedsBuild}, [2]bool{false, true})
	for path, body := range map[string]string{
		"/v1/apps/app/rollout/retry":    fmt.Sprintf(`{"build": %q, "if_rollout": %q}`, third, failed.Rollout.ID),
		"/v1/hosts/" + ada + "/retry":   fmt.Sprintf(`{"if_rollout": %q}`, failed.Rollout.ID),
		"/v1/apps/app/rollout/rollback": fmt.Sprintf(`{"if_rollout": %q}`, failed.Rollout.ID),
	} {
		rig.Contains(t, s.Call(http.MethodPost, path, body).Is(t, http.StatusConflict).Body, "another rollout meanwhile")
	}
	rig.Equal(t, "the latest rollout", s.show().Rollout.ID, fourth.ID)

	// The failed retry is the latest rollout, so the next one needs no name, and is as much a downgrade.
	mend = s.SetSwitch(ada, "fail-new")
	rig.Contains(t, s.Try("rollout", "retry", "app", "--build", third).Exits(t, 1).Stderr, "this is a downgrade", fourth.Build[:12])
	mend()
	rig.Contains(t, s.Try("rollout", "retry", "app").Exits(t, 0).Stderr, "this is a downgrade", fourth.Build[:12])
	s.serves(bob, "3")
}

func TestAFailedFirstBuildLeavesItsHostDownAndOffersNoRollback(t *testing.T) {
	s := site{Node: lone(t), t: t, app: "app"}
	s.deploy(release{version: "1", args: []string{"-exit=1"}}, "--host", ada, "--detach")
	s.advises("1 no-build []", "logs deploy retry")
}
