package e2e

import (
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func fenceArgs(verb, host, generation string, flags ...string) []string {
	return append([]string{"host", verb, host, "--generation", generation}, flags...)
}

func fence(n *rig.Node, host, generation string, flags ...string) wire.Evidence {
	return rig.JSON[wire.Evidence](n, fenceArgs("fence", host, generation, flags...)...)
}

func unfence(n *rig.Node, host, generation string, flags ...string) {
	n.Run(fenceArgs("unfence", host, generation, flags...)...)
}

func hasFence(t *testing.T, n *rig.Node, host string, want wire.Fence) {
	t.Helper()
	got := n.Host(host).Fence
	if got == nil || *got != want {
		t.Fatalf("the fence of %s is %+v, want %+v", host, got, want)
	}
	rig.Equal(t, "Retry-After", n.Get(host, "/").Refused(t, "fenced").Header.Get("Retry-After"), "5")
}

func TestAFenceStopsAnAwakeHostWithEvidenceAndNothingWakesIt(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada, bob)
	host := n.Host(ada)
	rig.Equal(t, "stop_uncertain while awake", host.StopUncertain, true)

	evidence := fence(n, ada, "4")
	hasNoProcess(t, n, ada)
	rig.Equal(t, "the evidence", evidence, wire.Evidence{Host: ada, Incarnation: host.Incarnation, Generation: 4, Node: host.Node, Proof: evidence.Proof})
	rig.Equal(t, "stop_uncertain", n.Host(ada).StopUncertain, false)
	hasFence(t, n, ada, wire.Fence{Generation: 4})
	n.Refuses("fenced", "host", "wake", ada)
	hasJournal(t, n, ada, "start app-term app-exit")

	unfence(n, ada, "4")
	n.Info(ada)
	rig.Equal(t, "the proof for a host that never ran", fence(n, bob, "1").Proof, "never-launched")
}

func TestAFenceCancelsAWakeAndRefusesItsHeldRequests(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	sleep(t, n, ada)
	n.SetSwitch(ada, "hold-start")
	reply := getLater(n, ada, "/")
	awaitEvent(t, n, ada, "start", 2)
	fence(n, ada, "1")
	hasNoProcess(t, n, ada)
	reply().Refused(t, "fenced")
}

func TestTheThreeWaysToAskForAFenceAndTheOneWayToLiftIt(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	n.Refuses("fence-generation", fenceArgs("fence", ada, "0")...)
	n.Info(ada)

	fence(n, ada, "5", "--owner", "backup")
	fence(n, ada, "5", "--owner", "backup")
	n.Refuses("fence-held", fenceArgs("fence", ada, "5", "--owner", "other")...)
	n.Refuses("fence-held", fenceArgs("fence", ada, "6", "--owner", "backup")...)
	n.Refuses("fence-held", fenceArgs("fence", ada, "6", "--exclusive")...)
	n.Refuses("fence-generation", fenceArgs("fence", ada, "4")...)
	for _, wrong := range [][]string{{"5"}, {"5", "--owner", "other"}, {"6", "--owner", "backup"}} {
		n.Try(fenceArgs("unfence", ada, wrong[0], wrong[1:]...)...).Exits(t, 1)
	}
	hasFence(t, n, ada, wire.Fence{Generation: 5, Owner: "backup"})

	fence(n, ada, "6")
	fence(n, ada, "6")
	hasFence(t, n, ada, wire.Fence{Generation: 6})
	unfence(n, ada, "6")
	fence(n, ada, "7", "--exclusive")
	unfence(n, ada, "7")
	n.Info(ada)
}

func TestAnOwnerWhoseFenceIsReplacedDuringItsWaitGetsNoEvidence(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	release := n.SetSwitch(ada, "hold-stop")
	owner := runLater(n, fenceArgs("fence", ada, "1", "--owner", "backup", "--json")...)
	awaitEvent(t, n, ada, "app-term", 1)
	usurper := runLater(n, fenceArgs("fence", ada, "2")...)
	n.AwaitHost(ada, "taken over", func(h wire.Host) bool { return h.Fence != nil && h.Fence.Generation == 2 })
	release()
	usurper().Exits(t, 0)
	rig.Equal(t, "the owner's error", rig.Decode[wire.ErrorBody](t, owner().Exits(t, 1).Stdout).Error.Code, "stop-unproven")
}

func TestAFenceOutlivesTheCallThatGaveUpOnIt(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	release := n.SetSwitch(ada, "hold-stop")
	n.Refuses("stop-unproven", fenceArgs("fence", ada, "1", "--timeout", "2s")...)
	hasFence(t, n, ada, wire.Fence{Generation: 1})
	release()
	fence(n, ada, "1")
	hasNoProcess(t, n, ada)
}
