package lifecycle

import (
	"testing"
	"time"

	"torpor/internal/core/config"
)

func freezing(t *testing.T, idle time.Duration) *script {
	plan := replanned(func(p *Plan) { p.Idle, p.Freeze = idle, 10*time.Second }).Plan
	s := resume(t, untried, plan, map[bool]string{true: "launch 1 a"}[idle == 0])
	return s.on(RequestsWaiting{}, map[bool]string{false: "launch 1 a"}[idle == 0]).on(Ready{1}, "admit; timer 10s")
}

func frozenHost(t *testing.T) *script {
	return freezing(t, time.Minute).on(Timer{Of: 1}, "hold if quiet 10s").on(Dozed{1}, "hold; freeze; timer 50s").shows("frozen")
}

func TestAnIdleHostIsFrozenAndLaterStopped(t *testing.T) {
	frozenHost(t).on(Timer{Of: 1}, "hold if quiet 1m0s").on(WentQuiet{1}, "halt 1").on(proven(1), "").shows("asleep")
}

func TestARequestOrAWakeThawsAHostWithoutALaunch(t *testing.T) {
	frozenHost(t).on(RequestsWaiting{}, "thaw; admit; timer 10s").shows("awake")
	frozenHost(t).on(Asked{ID: 1, Goal: Wake}, "thaw; admit; timer 10s; answer 1 ok")
}

func TestAFrozenHostCanBeFencedAndMakesRoom(t *testing.T) {
	fenced := replanned(func(p *Plan) { p.Freeze, p.Denial, p.Fence = 10*time.Second, Fenced, fence })
	frozenHost(t).on(fenced, "refuse fenced 5s; timer 1s; halt 1")
	frozenHost(t).on(Crowded{Of: 1}, "hold if quiet 0s").on(WentQuiet{1}, "halt 1")
}

func TestAnAppThatHoldsItselfAwakeIsNotLeftFrozen(t *testing.T) {
	freezing(t, time.Minute).on(Timer{Of: 1, Busy: true}, "timer 1s").shows("awake")
	frozenHost(t).on(Timer{Of: 1, Busy: true}, "thaw; admit; timer 10s; timer 1s")
}

func TestAnAlwaysOnHostFreezesAndNeverStops(t *testing.T) {
	freezing(t, 0).on(Timer{Of: 1}, "hold if quiet 10s").on(Dozed{1}, "hold; freeze").on(Timer{Of: 1}, "").shows("frozen")
}

func hibernatedHost(t *testing.T) *script {
	plan := replanned(func(p *Plan) { p.Hibernate = 10 * time.Second }).Plan
	return resume(t, untried, plan, "").on(RequestsWaiting{}, "launch 1 a").on(Ready{1}, "admit; timer 10s").
		on(Timer{Of: 1}, "hold if quiet 10s").on(DozedDeeply{1, 10 * time.Second}, "hold; freeze; hibernate 1; timer 50s").shows("frozen").
		on(HibernationDone{Of: 1, Number: 1}, "").shows("hibernated")
}

func TestAHibernatedHostIsThawedByARequestAndStoppedByItsIdle(t *testing.T) {
	hibernatedHost(t).on(RequestsWaiting{}, "thaw; admit; timer 10s").shows("awake").
		on(DozedDeeply{1, 10 * time.Second}, "hold; freeze; hibernate 2; timer 50s").on(HibernationDone{Of: 1, Number: 1}, "").shows("frozen")
	hibernatedHost(t).on(Timer{Of: 1}, "hold if quiet 1m0s").on(WentQuiet{1}, "halt 1")
	hibernatedHost(t).on(Asked{ID: 1, Goal: Sleep}, "halt 1").on(proven(1), "answer 1 ok").shows("asleep")
}

func TestOnlyASlowStartWithTheDefaultIdleHibernatesUnasked(t *testing.T) {
	started := func(idle, hibernate time.Duration) *script {
		plan := replanned(func(p *Plan) { p.Idle, p.Hibernate = idle, hibernate }).Plan
		return resume(t, untried, plan, "").on(RequestsWaiting{}, "launch 1 a").on(Ready{1}, "admit; timer "+idle.String())
	}
	then := func(s *script, want Event) *script {
		t.Helper()
		if got := s.on(Timer{Of: 1}, "hold if quiet 5m0s").last[0].(HoldIfIdle).Then; got != want {
			t.Fatalf("five minutes lead to %T, want %T", got, want)
		}
		return s
	}
	deeply := DozedDeeply{1, 5 * time.Minute}
	then(started(5*time.Minute, 0).on(SlowStart{1}, "timer 5m0s"), deeply).on(deeply, "hold; freeze; hibernate 1; timer 23h55m0s")
	then(started(5*time.Minute, 0), WentQuiet{1})
	then(started(5*time.Minute, config.Never).on(SlowStart{1}, "timer 5m0s"), WentQuiet{1})
}

func TestAHibernatedHostGetsANewBuildAsASleeperDoes(t *testing.T) {
	hibernatedHost(t).on(trying("b"), "timer 1s; halt 1").on(proven(1), "").shows("asleep").on(RequestsWaiting{}, "launch 2 b")
}

func TestAHostThatIsAskedToHibernateWaitsForItsRequestsAndItsWork(t *testing.T) {
	awake(t).on(Asked{ID: 1, Goal: Hibernation}, "timer 20ms").
		on(Timer{Of: 1, Busy: true}, "timer 20ms").
		on(Timer{Of: 1}, "hold if quiet 20ms").on(StillActive{1, askedQuiet}, "timer 20ms").
		on(DozedDeeply{1, askedQuiet}, "hold; freeze; hibernate 1; timer 59.98s").
		on(HibernationDone{Of: 1, Number: 1, Busy: true}, "thaw; admit; timer 20ms; timer 20ms").
		on(DozedDeeply{1, askedQuiet}, "hold; freeze; hibernate 2; timer 59.98s").
		on(HibernationDone{Of: 1, Number: 2}, "answer 1 ok")
	asleep(t).on(Asked{ID: 1, Goal: Hibernation}, "answer 1 ok").shows("asleep")
}

func TestACrowdedHostHibernatesWhereThatHelpsAndOtherwiseStops(t *testing.T) {
	for swapHelps, want := range map[bool]Event{true: DozedDeeply{Of: 1}, false: WentQuiet{1}} {
		s := hibernatedHost(t).on(RequestsWaiting{}, "thaw; admit; timer 10s").on(Crowded{Of: 1, SwapHelps: swapHelps}, "hold if quiet 0s")
		if got := s.last[0].(HoldIfIdle).Then; got != want {
			t.Errorf("if swap helps is %t, the host goes on with %T", swapHelps, got)
		}
	}
	if got := hibernatedHost(t).on(Crowded{Of: 1, SwapHelps: true}, "hold if quiet 0s").last[0].(HoldIfIdle).Then; got != (WentQuiet{1}) {
		t.Errorf("a host that has hibernated goes on with %T", got)
	}
}
