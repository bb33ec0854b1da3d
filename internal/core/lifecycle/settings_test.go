package lifecycle

import (
	"testing"
	"time"
)

func withOwnLimits(p *Plan) { p.OwnLimits.Memory = 1 << 30 }

func TestNewLimitsRestartAnAwakeHostOnceAndHoldItsRequests(t *testing.T) {
	limited := replanned(withOwnLimits)
	awake(t).on(limited, "timer 1s; hold; halt 1").on(proven(1), "launch 2 a").on(Ready{2}, "admit; timer 1m0s").shows("awake")
	waking(t).on(limited, "").on(Ready{1}, "admit; timer 1m0s; hold; halt 1").on(proven(1), "launch 2 a")
}

func TestNewLimitsWakeNoHostThatRests(t *testing.T) {
	asleep(t).on(replanned(withOwnLimits), "").on(RequestsWaiting{}, "launch 1 a").on(Ready{1}, "admit; timer 1m0s")
	hibernatedHost(t).on(replanned(withOwnLimits), "timer 1s; halt 1").on(proven(1), "").shows("asleep")
}

func TestNewLimitsDoNotStopAHostThatCouldNotStartAgain(t *testing.T) {
	awake(t).on(replanned(func(p *Plan) { p.OwnLimits.Memory, p.Withheld = 1<<30, true }), "timer 1s").shows("awake")
}

func TestANewIdleTimeCountsFromTheLastRequest(t *testing.T) {
	shorter := replanned(func(p *Plan) { p.Idle = 20 * time.Second })
	awake(t).on(shorter, "timer 1s").on(Timer{Of: 1}, "hold if quiet 20s")
	hibernatedHost(t).on(shorter, "timer 1s").shows("hibernated").on(Timer{Of: 1}, "hold if quiet 20s").on(WentQuiet{1}, "halt 1")
	hibernatedHost(t).on(replanned(func(p *Plan) { p.Idle = 0 }), "thaw; admit").shows("awake")
}
