package rollouts

import (
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAHeldHostKeepsItsBuildAwakeOrAsleepUntilItIsReleased(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob, cyd)
	s.Run("host", "sleep", bob)
	check := s.write(ada)
	for _, host := range []string{ada, bob} {
		s.Run("rollout", "hold", "app", "--host", host)
	}
	s.deploy(noted("2"))
	s.serves(cyd, "2")
	s.waits(s.awaitOp(ada, "campaign", "waiting"), "held", "torpor rollout release app --host "+ada)
	rig.Contains(t, s.Run("rollout", "status", "app"), "step held")
	s.serves(bob, "1")
	s.Run("host", "sleep", bob)

	s.Run("rollout", "release", "app", "--host", ada)
	s.started(ada, "1 2")
	s.Run("rollout", "release", "app", "--host", bob)
	s.started(bob, "1 1")
	s.serves(bob, "2")

	s.deploy(noted("3"))
	s.serves(ada, "3")
	s.serves(bob, "3")
	check()
}

func TestAHostLeftForManualReleaseNeedsOneForEachRollout(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada, bob, cyd)
	s.Run("host", "sleep", cyd)
	for _, host := range []string{ada, cyd} {
		s.Run("rollout", "hold", "app", "--host", host, "--manual")
	}
	s.deploy(noted("2"))
	s.waits(s.awaitOp(ada, "campaign", "waiting"), "held", "left for manual release")
	s.Run("rollout", "release", "app", "--host", ada)
	s.serves(ada, "2")

	s.deploy(noted("3"))
	s.deploy(noted("4"))
	s.serves(ada, "2")
	s.serves(cyd, "1")
	s.Run("rollout", "release", "app", "--host", ada, "--for-good")
	s.Run("rollout", "release", "app", "--host", cyd)
	s.deploy(noted("5"))
	s.started(ada, "1 2 4 5")
	s.started(cyd, "1 1 4")
}

func TestARolloutWhoseOnlyHostIsHeldWaitsForItsRelease(t *testing.T) {
	s := openWith(t, lone(t), "app", noted("1"), ada)
	s.Run("rollout", "hold", "app", "--host", ada)
	s.deploy(noted("2"), "--detach")
	s.waits(s.awaitOp(ada, "campaign", "waiting"), "held")
	rig.Equal(t, "the rollout", s.report().Rollout.State, "trying")
	s.Run("rollout", "release", "app", "--host", ada)
	s.ends(wire.RolloutDone)
	s.started(ada, "1 2")
}
