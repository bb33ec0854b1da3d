package failover

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestADrainMovesAwakeHostsAndPassesSleepersOnUnwokenAndUncopied(t *testing.T) {
	w, a, b := pair(t)
	busy, idle, stopped := w.create("busy", a), w.create("idle", a), w.create("stopped", a)
	stopped.do("stop")
	sleepers := []*site{w.sleeper("bob", a), w.sleeper("cyd", a), stopped}
	describe := func() (text string) {
		for _, s := range sleepers {
			host := s.awaitSteady()
			text += fmt.Sprintln(host.Epoch, hasCopy(b, host), w.via.Processes(s.name), stored(t, w.storeDir(), host))
		}
		return text
	}
	before, l := describe(), busy.load(w.via)

	w.via.Run("node", "drain", "a")
	rig.Equal(t, "the state", w.via.Member("a").State, "drained")
	l.stopUnharmed()
	rig.Equal(t, "the sleepers", describe(), before)
	w.via.AwaitState(idle.name, "awake")
	stopped.do("start")
	for _, s := range append(sleepers, busy, idle) {
		s.isOn(b)
		s.isWhole()
		rig.Equal(t, "the drained node has a copy of "+s.name, hasCopy(a, s.awaitSteady()), false)
	}
	w.via.Refuses("unavailable", "host", "move", busy.name, "--node", "a")
	rig.Contains(t, w.via.Refuses("conflict", "node", "drain", "b"), "no other node")

	w.via.Run("node", "undrain", "a")
	busy.do("move", "--node", "a")
	busy.isWhole()
	busy.isOn(a)
}

func TestANodeThatIsShutDownHandsOverWithNoLeaseToWaitFor(t *testing.T) {
	w, a, b := pair(t)
	w.deploy("lively", `idle = "never"`)
	busy, always, sleeper := w.create("busy", a), w.createOf("lively", "always", a), w.sleeper("sleeper", a)
	l := busy.load(w.via)

	a.Shutdown()
	// Until a fence is verified, the hosts of a node that is down are unreachable.
	rig.Equal(t, "the node's state", w.via.Member("a").State, "stopped")
	rig.Equal(t, "the sleeper's state", sleeper.show().State, "stored")
	l.stopUnharmed()
	w.via.AwaitState(always.name, "awake")
	for _, s := range []*site{busy, always, sleeper} {
		s.isWhole()
		s.isOn(b)
	}
	rig.Equal(t, "the leader had to fence it", strings.Contains(w.via.Log(), "a node is fenced"), false)
}

func TestRequestsHeldOnANodeThatIsShuttingDownGoToTheNextHolder(t *testing.T) {
	t.Parallel()
	w := found(t, front)
	a, b := w.join("a", "worker,edge"), w.join("b", worker)
	s := w.create("ada", a)
	// The shutdown lasts for as long as the app cannot be proven gone.
	app := s.show().PID
	rig.Must(t, syscall.Kill(app, syscall.SIGSTOP))
	a.Daemon().Signal(syscall.SIGTERM)
	w.via.AwaitState(s.name, "stopping")

	held := rig.Background(func() rig.Reply { return s.try(a) })
	w.via.AwaitHost(s.name, "relocating", func(h wire.Host) bool { return h.Transition == "relocating" || h.Node == "b" })
	_ = syscall.Kill(app, syscall.SIGCONT) // it is killed if this comes late
	held().Is(t, http.StatusOK)
	rig.Equal(t, "the exit status", a.Daemon().Wait(), 0)
	s.isWhole()
	s.isOn(b)
}

func TestRestartingEveryNodeInTurnFailsNoRequestToAnEdgeThatIsUp(t *testing.T) {
	t.Parallel()
	w := found(t, everything)
	w.join("n2", everything)
	w.join("n3", everything)
	var sites []*site
	for _, n := range w.Nodes {
		sites = append(sites, w.create("of-"+n.Name, n))
	}

	for range 2 {
		for _, restarted := range w.Nodes {
			var loads []*load
			for i, s := range sites {
				// Each host is reached through one of the two other nodes, which may be its own.
				others := slices.DeleteFunc(slices.Clone(w.Nodes), func(n *rig.Node) bool { return n == restarted })
				loads = append(loads, s.load(others[i%len(others)]))
			}
			restarted.Shutdown()
			restarted.Restart()
			for _, l := range loads {
				l.stopUnharmed()
			}
		}
	}
	for _, s := range sites {
		s.isWhole()
	}
}
