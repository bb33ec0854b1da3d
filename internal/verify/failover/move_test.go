package failover

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// pair is a cluster with one control node, which is the edge, and two workers.
func pair(t *testing.T) (w *world, a, b *rig.Node) {
	t.Helper()
	t.Parallel()
	w = found(t, front)
	return w, w.join("a", worker), w.join("b", worker)
}

func TestMovesUnderLoadFailNoRequestWithinOrAcrossRegions(t *testing.T) {
	t.Parallel()
	w := found(t, everything)
	eu := w.addRegion()
	near, far := w.join("near", "worker,edge"), w.join("far", "worker,edge", "--region", "eu")
	s := w.create("ada", w.via)
	s.do("set", "--open-files", "300", "--idle", "1h", "--label", "plan=pro")
	loads := []*load{s.load(w.via), s.load(near), s.load(far)}

	for _, to := range []*rig.Node{near, far, near, w.via, far, w.via} {
		s.do("move", "--node", to.Name)
		s.isOn(to)
		loads[0].flows()
	}
	for _, l := range loads {
		l.stopUnharmed()
	}
	rig.Equal(t, "files left in the other region", len(stored(t, eu, s.awaitSteady())), 0)
	rig.Contains(t, w.via.Run("host", "show", s.name), "plan=pro", "idle=1h")
	rig.Equal(t, "the host's own limit", w.via.Run("exec", s.name, "--", "sh", "-c", "ulimit -n"), "300\n")
	s.isWholeInTheStore()
}

func TestAFailedProbeOnTheTargetRollsTheMoveBack(t *testing.T) {
	w, a, b := pair(t)
	s := w.create("ada", a)
	epoch := s.show().Epoch
	identity, err := os.ReadFile(filepath.Join(b.Data, "node.json"))
	rig.Must(t, err)
	broken := filepath.Join(w.switches, s.name+"@"+rig.Decode[struct{ ID string }](t, string(identity)).ID)
	rig.Must(t, os.WriteFile(broken, nil, 0o644))

	// Nobody follows this move, so only its end can let the held request go.
	release := b.Failpoint("installing", s.name)
	s.do("move", "--node", "b", "--detach")
	b.AwaitFailpoint("installing", s.name)
	held := rig.Background(func() rig.Reply { return s.try(w.via) })
	w.via.AwaitWaiting(s.name, 1)
	release()
	held().Is(t, http.StatusOK)

	l := s.load(w.via)
	rig.Contains(t, w.via.Refuses("move-failed", "host", "move", s.name, "--node", "b"), "is on node a", "exited")
	l.stopUnharmed()
	host := s.awaitSteady()
	rig.Equal(t, "the epoch", host.Epoch, epoch)
	rig.Equal(t, "the target has a copy", hasCopy(b, host), false)
	s.isOn(a)
	s.isWhole()

	rig.Must(t, os.Remove(broken))
	s.do("move", "--node", "b")
	s.isWhole()
	s.isOn(b)
}

func TestAMoveCanBeCancelledUntilItsCommit(t *testing.T) {
	w, a, b := pair(t)
	for _, m := range w.holdMoves(w.via, a, b, w.create, "awake") {
		held := rig.Background(func() rig.Reply { return m.try(w.via) })
		want := a
		if m.phase == "committed" {
			want = b
			rig.Contains(t, w.via.Refuses("conflict", "host", "move", m.name, "--cancel"), "is not moving")
		} else {
			m.do("move", "--cancel")
			rig.Contains(t, m.show().GivenUp, "cancelled")
		}
		m.release()
		held().Is(t, http.StatusOK)
		host := m.awaitSteady()
		rig.Await(t, "the target to keep a copy of "+m.name+" only if it is the holder", func() bool { return hasCopy(b, host) == (want == b) })
		m.isWholeInTheStore()
		m.isOn(want)
	}
}

// Nobody fences a region's only worker, and its connections take longer to time out than this edge holds a request.
func TestRequestsFollowALandingWhoseSourceFreezes(t *testing.T) {
	t.Parallel()
	w := foundWith(t, rig.Options{}, front, func(string) []string { return []string{"--max-hold", "10s"} })
	w.addRegion()
	from, to := w.join("near", worker), w.join("far", worker, "--region", "eu")
	s := w.create("ada", from)
	release := to.Failpoint("probing", s.name)
	s.do("move", "--region", "eu", "--detach")
	to.AwaitFailpoint("probing", s.name)
	held := rig.Background(func() rig.Reply { return s.try(w.via) })
	w.via.AwaitWaiting(s.name, 1)

	resume := from.Pause()
	release()
	held().Is(t, http.StatusOK)
	resume()
	s.isWhole()
	s.isOn(to)
}

func TestAHostFenceAndAStopOutliveMovesAndAFailover(t *testing.T) {
	w, a, b := pair(t)
	w.addRegion()
	far := w.join("far", worker, "--region", "eu")
	fenced, stopped := w.create("fenced", b), w.create("stopped", b)
	fenced.do("fence", "--generation", "7", "--owner", "backup")
	stopped.do("stop")
	areClosed := func() {
		t.Helper()
		fenced.try(w.via).Refused(t, "fenced")
		stopped.try(w.via).Refused(t, "stopped")
		rig.Equal(t, "the fence", *fenced.show().Fence, wire.Fence{Generation: 7, Owner: "backup"})
		rig.Equal(t, "processes", len(w.via.Processes(fenced.name))+len(w.via.Processes(stopped.name)), 0)
	}

	for _, to := range []*rig.Node{far, b, a} {
		for _, s := range []*site{fenced, stopped} {
			s.do("move", "--node", to.Name)
			s.isOn(to)
		}
		areClosed()
	}
	a.Kill()
	w.awaitState(a, "fenced")
	areClosed()
	w.via.Run("node", "drain", "a")
	fenced.isOn(b)
	stopped.isOn(b)
	areClosed()

	fenced.do("unfence", "--generation", "7", "--owner", "backup")
	stopped.do("start")
	fenced.isWhole()
	stopped.isWhole()
}

func TestAHibernatedHostMovesWithItsRows(t *testing.T) {
	w, a, b := pair(t)
	s := w.create("ada", a)
	s.write()
	s.do("hibernate")
	before := s.show()
	rig.Equal(t, "the state", before.State, "hibernated")
	s.do("move", "--node", "b")
	s.isOn(b)
	rig.Equal(t, "the old process is left", slices.Contains(a.Processes(s.name), before.PID), false)
	s.isWhole()
}
