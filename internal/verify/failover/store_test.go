package failover

import (
	"net/http"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAStoreOutageFencesNobody(t *testing.T) {
	t.Parallel()
	w, s3 := foundOnS3(t, everything, nil)
	a, b := w.create("ada", w.via), w.create("bob", w.join("n2", worker))
	w.join("n3", worker) // it is idle, so it does not notice the outage
	isSteady := w.steady(w.Nodes, a, b)

	mend := s3.fail(w.Nodes...)
	held := []func() rig.Reply{rig.Background(func() rig.Reply { return a.try(w.via) }), rig.Background(func() rig.Reply { return b.try(w.via) })}
	rig.Await(t, "the writers' nodes to report the outage", func() bool { return w.via.Member("n1").StoreDown && w.via.Member("n2").StoreDown })
	endure(pastTheLeases)
	mend()

	for _, reply := range held {
		reply().Is(t, http.StatusOK)
	}
	rig.Await(t, "the outage to be over", func() bool { return !w.via.Member("n1").StoreDown && !w.via.Member("n2").StoreDown })
	isSteady()
}

func TestAWorkerThatAloneLosesTheStoreIsFencedAndStaysOutUntilItIsBack(t *testing.T) {
	t.Parallel()
	w, s3 := foundOnS3(t, front, nil)
	a, b := w.join("a", worker), w.join("b", worker)
	busy, later, untaken := w.create("busy", a), w.sleeper("later", a), w.sleeper("untaken", a)
	l := busy.load(w.via)

	mend := s3.fail(a)
	fenced := w.awaitState(a, "fenced")
	rig.Equal(t, "the reason", fenced.Reason, "no-store")
	l.stop()
	busy.isWhole()
	busy.isOn(b)
	// To enroll again would take back hosts that it cannot run.
	rig.Await(t, "the node to try to come back", func() bool { return strings.Contains(a.Log(), "could not enroll again") })
	rig.Equal(t, "the enrollment", w.via.Member("a").Enrollment, fenced.Enrollment)
	later.isWhole()
	later.isOn(b)

	mend()
	w.awaitState(a, "up")
	untaken.isWhole()
	untaken.isOn(a)
}

func TestHostsAreFrozenWithNeitherLeaseAndThawWithEither(t *testing.T) {
	t.Parallel()
	network := rig.NewNetwork(t)
	w, s3 := foundOnS3(t, front, network)
	a := w.join("a", "worker,edge")
	s := w.create("ada", a)
	isSteady, app := w.steady(w.Nodes, s), s.show().PID
	lapse := func() (mend func(), held func() rig.Reply) {
		mend = s3.fail(a)
		rig.Await(t, "the app to be frozen", func() bool { return a.Frozen(app) })
		return mend, rig.Background(func() rig.Reply { return a.Get(s.name, "/ping") })
	}

	heal := network.Isolate(a)
	mend, held := lapse()
	mend()
	held().Is(t, http.StatusOK)

	mend, held = lapse()
	heal()
	held().Is(t, http.StatusOK)
	mend()
	isSteady()
}
