package lifecycle

import (
	"testing"
	"time"
)

func freezing(t *testing.T, idle time.Duration) *script {
	plan := replanned(func(p *Plan) { p.Idle, p.Freeze = idle, 10*time.Second }).Plan
	s := resume(t, untried, plan, map[bool]string{true: "launch 1 a"}[idle == 0])
	return s.on(RequestsWaiting{}, map[bool]string{false: "launch 1 a"}[idle == 0]).on(Ready{1}, "admit; timer 10s")
}

func frozen(t *testing.T) *script {
	return freezing(t, time.Minute).on(Timer{Of: 1}, "hold if quiet 10s").on(Dozed{1}, "hold; freeze; timer 50s").shows("frozen")
}

func TestAnIdleHostIsFrozenAndLaterStopped(t *testing.T) {
	frozen(t).on(Timer{Of: 1}, "hold if quiet 1m0s").on(WentQuiet{1}, "halt 1").on(proven(1), "").shows("asleep")
}

func TestARequestOrAWakeThawsAHostWithoutALaunch(t *testing.T) {
	frozen(t).on(RequestsWaiting{}, "thaw; admit; timer 10s").shows("awake")
	frozen(t).on(Asked{ID: 1, Goal: Wake}, "thaw; admit; timer 10s; answer 1 ok")
}

func TestAFrozenHostCanBeFencedAndMakesRoom(t *testing.T) {
	fenced := replanned(func(p *Plan) { p.Freeze, p.Denial, p.Fence = 10*time.Second, Fenced, fence })
	frozen(t).on(fenced, "refuse fenced 5s; timer 1s; halt 1")
	frozen(t).on(Crowded{Of: 1}, "hold if quiet 0s").on(WentQuiet{1}, "halt 1")
}

func TestAnAppThatHoldsItselfAwakeIsNotLeftFrozen(t *testing.T) {
	freezing(t, time.Minute).on(Timer{Of: 1, Busy: true}, "timer 1s").shows("awake")
	frozen(t).on(Timer{Of: 1, Busy: true}, "thaw; admit; timer 10s; timer 1s")
}

func TestAnAlwaysOnHostFreezesAndNeverStops(t *testing.T) {
	freezing(t, 0).on(Timer{Of: 1}, "hold if quiet 10s").on(Dozed{1}, "hold; freeze").on(Timer{Of: 1}, "").shows("frozen")
}
