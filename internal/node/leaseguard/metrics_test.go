package leaseguard

import (
	"testing"
	"time"
)

func TestLapsesAddUpOverEnrollmentsAndAnEndIsNone(t *testing.T) {
	tenure := New()
	for range 2 {
		r := newRight(t)
		tenure.Begin(r)
		r.Alone()
		host := guarded(t.Context(), r)
		renewFor(r, -time.Second)
		r.update(func() { r.alone = false })
		host.is(t, "frozen")
		renewFor(r, time.Hour)
		r.End()
	}
	if lapses, renewals := tenure.counts.lapses.Load(), tenure.counts.renewals.Load(); lapses != 2 || renewals != 4 {
		t.Errorf("counted %d lapses and %d renewals, want 2 and 4", lapses, renewals)
	}
}
