package leaseguard

import (
	"testing"
	"time"
)

func TestLapsesAddUpOverEnrollmentsAndAnEndIsNone(t *testing.T) {
	guard := New()
	for range 2 {
		l := newLease(t)
		guard.Begin(l)
		l.Alone()
		host := guarded(t.Context(), l)
		renewFor(l, -time.Second)
		l.update(func() { l.alone = false })
		host.is(t, "frozen")
		renewFor(l, time.Hour)
		l.End()
	}
	if lapses, renewals := guard.counts.lapses.Load(), guard.counts.renewals.Load(); lapses != 2 || renewals != 4 {
		t.Errorf("counted %d lapses and %d renewals, want 2 and 4", lapses, renewals)
	}
}
