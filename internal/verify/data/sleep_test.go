package data

import (
	"fmt"
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAWakeFromLocalDiskAndItsReadsMakeNoStoreCall(t *testing.T) {
	n := startCounted(t)
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "kept")
	s.upload("note", "text")
	epoch := n.Host(ada).Epoch
	for range 3 {
		s.sleep()
		calls := storeCalls(n)
		rig.Equal(t, "the writes were counted", calls > 0, true)
		s.hasRows(mainDB, "kept")
		s.hasFile("note", "text")
		rig.Equal(t, "store calls", storeCalls(n), calls)
	}
	s.add(mainDB, "more")
	rig.Equal(t, "the epoch", n.Host(ada).Epoch, epoch)
	s.loseDisk()
	s.hasRows(mainDB, "kept", "more")
}

func TestAnIdleHostUsesNoMoreDiskAndMakesNoStoreCall(t *testing.T) {
	s := deploy(t, startCounted(t), ledger(t))
	s.add(mainDB, "one", "two")
	s.upload("note", "text")
	s.sleep()
	s.hasRows(mainDB, "one", "two")
	home, stored := s.home(), s.stored()
	staysAt(t, "the idle host", func() string {
		s.get("/ping")
		return fmt.Sprintf("%d bytes here, %d stored, %v calls", diskUse(t, home), diskUse(t, stored), storeCalls(s.n))
	})
}

// Waking is what takes time, so TORPOR_SLEEPERS_WITH_DATA says how many have been awake.
func TestAThousandSleepingHostsMakeNoStoreCall(t *testing.T) {
	const hosts = 1000
	n := startCounted(t)
	first := deploy(t, n, configured(ledger(t), `idle = "100ms"`))
	name := func(i int) string { return fmt.Sprintf("h%d.localhost", i) }
	create := func(i int) rig.Reply {
		return n.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": "app"}`, name(i)))
	}
	withData := min(hosts, setting(t, "TORPOR_SLEEPERS_WITH_DATA", 25))
	for i := range withData {
		create(i).Is(t, http.StatusCreated)
		first.other(name(i)).add(mainDB, name(i))
	}
	for from := withData; from < hosts; from += 25 {
		var replies []func() rig.Reply
		for i := from; i < min(from+25, hosts); i++ {
			replies = append(replies, rig.Background(func() rig.Reply { return create(i) }))
		}
		for _, reply := range replies {
			reply().Is(t, http.StatusCreated)
		}
	}
	n.AwaitState(ada, "asleep")
	for i := range withData {
		n.AwaitState(name(i), "asleep")
	}
	staysAt(t, "store calls", func() float64 {
		n.Call(http.MethodGet, "/v1/hosts", "").Is(t, http.StatusOK)
		return storeCalls(n)
	})
	first.other(name(0)).hasRows(mainDB, name(0))
}

func TestAnEvictedHostWakesFromTheStoreInANewEpochEvenAfterARestart(t *testing.T) {
	n := start(t)
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "kept")
	s.upload("note", "text")
	epoch := n.Host(ada).Epoch
	s.evict()
	rig.Equal(t, "processes", len(n.Processes(ada)), 0)
	s.evict()
	n.Kill()
	n.Restart()
	rig.Equal(t, "the state", n.Host(ada).State, "stored")
	s.hasRows(mainDB, "kept")
	s.hasFile("note", "text")
	rig.Equal(t, "the epoch has risen", n.Host(ada).Epoch > epoch, true)
}

func TestDiskPressureEvictsTheLeastRecentlyUsedSleepers(t *testing.T) {
	// Two hosts fit, and three do not.
	n := start(t, "--max-sleeping-disk=5MiB")
	a := deploy(t, n, ledger(t))
	b, c, awake := a.sibling(bob), a.sibling(cyd), a.sibling("awake.localhost")
	awake.upload("photo", noise("awake", 6*mib))
	for _, s := range []site{a, b} {
		s.upload("photo", noise(s.name, 2*mib))
		s.sleep()
	}
	// A read counts as use, so the host that was written first is not the first to go.
	a.get("/ping")
	a.sleep()
	c.upload("photo", noise(cyd, 2*mib))
	c.sleep()
	states := func() string {
		return fmt.Sprintln(n.Host(ada).State, n.Host(bob).State, n.Host(cyd).State, n.Host(awake.name).State)
	}
	n.AwaitState(bob, "stored")
	rig.Equal(t, "the states", states(), "asleep stored asleep awake\n")

	b.hasFile("photo", noise(bob, 2*mib))
	b.sleep()
	n.AwaitState(ada, "stored")
	rig.Equal(t, "the states", states(), "stored asleep asleep awake\n")
	a.hasFile("photo", noise(ada, 2*mib))
}

func TestTooLittleFreeDiskEvictsSleepers(t *testing.T) {
	n := start(t, "--min-free-disk=1000TiB")
	s := deploy(t, n, ledger(t))
	s.add(mainDB, "kept")
	n.Run("host", "sleep", ada)
	n.AwaitState(ada, "stored")
	s.hasRows(mainDB, "kept")
}
