package failover

import (
	"net/http"
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestADeadNodesHostsGoWhenWantedAndItTakesBackTheRest(t *testing.T) {
	w, a, b := pair(t)
	w.deploy("lively", `idle = "never"`)
	wanted, always := w.create("wanted", a), w.createOf("lively", "always", a)
	unwanted, sleeper := w.create("unwanted", a), w.sleeper("sleeper", a)
	premium := w.create("premium", a)
	w.via.Run("host", "set", premium.name, "--idle", "never")
	enrollment, epoch := w.via.Member("a").Enrollment, sleeper.show().Epoch

	a.Kill()
	wanted.write() // it is held until there is a new holder
	rig.Equal(t, "the lost nodes", slices.Equal(wanted.show().Lost, []string{"a"}), true)
	for _, s := range []*site{always, premium} {
		w.via.AwaitHost(s.name, "awake on b with no request", func(h wire.Host) bool { return h.Node == "b" && h.State == "awake" })
	}

	a.Restart()
	rig.Equal(t, "the node has a new enrollment", w.awaitState(a, "up").Enrollment > enrollment, true)
	for s, holder := range map[*site]*rig.Node{wanted: b, always: b, premium: b, unwanted: a, sleeper: a} {
		s.isWhole()
		s.isOn(holder)
	}
	rig.Equal(t, "the epoch of the sleeper that was taken back", sleeper.show().Epoch, epoch)
}

func TestANodeThatIsFencedWhileItStartsEnrollsAgain(t *testing.T) {
	w, a, _ := pair(t)
	s := w.create("ada", a)
	a.Kill()
	release := a.Failpoint("enrolling", "node")
	a.Launch()
	a.AwaitFailpoint("enrolling", "node")
	w.awaitState(a, "fenced")
	release()

	a.AwaitReady()
	s.isWhole()
	s.isOn(a)
}

func TestAFrozenHolderIsReplacedAndLosesNothingByThawing(t *testing.T) {
	t.Parallel()
	w := found(t, front)
	a, b := w.join("a", "worker,edge"), w.join("b", worker)
	s := w.create("ada", a)
	old, direct, relayed := s.show().PID, s.load(a), s.load(w.via)

	resume := a.Pause()
	s.write() // it is held, though the holder's sockets are open
	s.isOn(b)
	relayed.flows()
	resume()

	rig.Await(t, "the old process to be killed", func() bool { return !slices.Contains(a.Processes(s.name), old) })
	w.awaitState(a, "up")
	direct.stop()
	relayed.stop()
	s.isOn(b)
	s.isWholeInTheStore()
}

func TestAPartitionedHolderThatClientsReachNeverWritesBesideItsSuccessor(t *testing.T) {
	t.Parallel()
	network := rig.NewNetwork(t)
	w := foundWith(t, rig.Options{}, front, network.Flags)
	a, b := w.join("a", "worker,edge"), w.join("b", worker)
	s := w.create("ada", a)
	old, direct := s.show().PID, s.load(a)

	heal := network.Isolate(a)
	direct.flows() // the store alone lets it serve, until the marker is there
	relayed := s.load(w.via)
	s.isOn(b)
	rig.Await(t, "the old process to be killed", func() bool { return !slices.Contains(a.Processes(s.name), old) })
	rig.Await(t, "the old holder to turn its clients away", func() bool { return s.try(a).Header.Get("Torpor-Reason") == "node-fenced" })

	heal()
	w.awaitState(a, "up") // without a quorum it could not finish saving its copy, and its shutdown would say so
	direct.stop()
	relayed.stopUnharmed()
	s.isOn(b)
	s.isWholeInTheStore()
}

func TestADeposedHoldersLateUploadsAndDeletesHarmNothing(t *testing.T) {
	t.Parallel()
	w, s3 := foundOnS3(t, front, nil)
	a, b := w.join("a", "worker,edge"), w.join("b", worker)
	w.deploy("brief", "[data]", `retention = "1s"`)
	s := w.createOf("brief", "ada", a)
	// With this many rounds a stop compacts the history, and deletes those that have expired.
	s3.delay(a, isDelete)
	rig.Await(t, "a delete", func() bool {
		for range 32 {
			s.write()
		}
		s.do("restart")
		return s3.delayed(isDelete)
	})
	s3.delay(a, func(r *http.Request) bool { return isDelete(r) || isUpload(r) })
	late := rig.Background(func() rig.Reply { return s.try(a) })
	rig.Await(t, "an upload", func() bool { return s3.delayed(isRound) })

	resume := a.Pause()
	s.isWhole()
	s.isOn(b)
	s3.deliver()
	resume()

	if reply := late(); reply.Status == http.StatusOK {
		t.Fatalf("the deposed holder acknowledged a write: %v", reply)
	}
	w.awaitState(a, "up")
	s.isWholeInTheStore()
	w.via.Run("verify")
}
