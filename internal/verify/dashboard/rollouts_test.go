//go:build full

package dashboard

import (
	"net/http"
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestSteeringARolloutAndFollowingItsBlocker(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	app := func() wire.App { return getAs[wire.App](t, n, n.Token, "/v1/apps/acme%2Fshop") }
	n.Run("account", "create", "acme")
	n.Deploy(release(t, "acme/shop", "1", "1ms"), "ada.test", "bob.test")
	n.Get("bob.test", "/").Is(t, http.StatusOK)
	n.Run("rollout", "hold", "acme/shop", "--host", "bob.test")
	b := signedIn(t, n, n.Token)

	cure := n.SetSwitch("ada.test", "fail-new")
	n.Refuses("deploy-failed", "deploy", n.Folder(release(t, "acme/shop", "2", "1ms")))
	b.press("The rollout of acme/shop failed: exited")
	b.sees("Failure book", "release 2 gives up")
	cure()
	b.press("Retry build " + app().Rollout.Build[:12] + " of acme/shop")
	b.picture("question")
	b.press("Retry")
	b.sees("has begun again", "1 on this build", "1 queued")
	b.lacks("Failure book")
	rig.Contains(t, n.Get("ada.test", "/").Body, "2")

	b.press("Pause the rollout of acme/shop")
	b.sees("is paused.")
	rig.Equal(t, "paused", app().Rollout.Paused, true)
	b.press("Resume the rollout of acme/shop")
	b.sees("goes on.")
	rig.Equal(t, "paused", app().Rollout.Paused, false)

	b.press("Queue")
	b.press("rollout of acme/shop")
	b.reads("h1, .card h2", "Rollouts", "acme/shop")
	b.inFourLooks("hold", "Held back", "bob.test", "until it is released", "waits for a release")
	b.press("1 queued")
	waiting := getAs[wire.OperationList](t, n, n.Token, "/v1/operations?host=bob.test").Operations[0]
	b.press("Cancel operation " + waiting.ID)
	b.press("Cancel")
	b.sees("The queue is empty.", "an operator cancelled it")

	b.press("Rollouts")
	b.press("Release bob.test")
	b.press("Release")
	b.sees("2 on this build")
	b.lacks("Held back")

	n.Run("beta", "start", n.Folder(release(t, "acme/shop", "3", "1ms")), "--hosts", "ada.test", "--soak", "1h")
	b.press("Pause the beta of acme/shop")
	b.sees("The beta of acme/shop is paused.")
	rig.Equal(t, "the beta is paused", app().Beta.Paused, true)
	b.picture("beta")
}

// withHeldHost starts a node whose host ada.test is held to a build that has run a migration and then failed.
func withHeldHost(t *testing.T, migration string) *rig.Node {
	t.Helper()
	n := rig.Start(t, rig.Options{})
	n.Deploy(release(t, "app", "1", "1ms"), "ada.test")
	for range 50 {
		n.Get("ada.test", "/").Is(t, http.StatusOK)
	}
	faulty := release(t, "app", "2", "1h", "-faulty")
	faulty.Config = slices.Insert(faulty.Config, 0, `migrate = ["./app", "-sql", "`+migration+`"]`)
	n.Run("deploy", n.Folder(faulty), "--detach")
	rig.Await(t, "the host to be held", func() bool { return n.Get("ada.test", "/").Status == 500 && n.Host("ada.test").HeldBy != "" })
	return n
}

func TestRetryingAHostThatIsHeldToAFailedBuild(t *testing.T) {
	t.Parallel()
	n := withHeldHost(t, "CREATE TABLE IF NOT EXISTS extra (x)")

	b := signedIn(t, n, n.Token)
	b.sees("1 host is held to a failed build")
	b.press("ada.test")
	b.press("Retry ada.test")
	b.press("Retry")
	b.sees("tries the build again", "rebuild", "awaiting-health")
	b.picture("held")
}
