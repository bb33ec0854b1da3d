package certs

import (
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"torpor/internal/verify/rig"
)

func TestSleepersAreRenewedInTheAuthoritysWindowAndDeletedNamesAreNot(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		idle := runtime.NumGoroutine()
		sleepers := numbered("c%d.example.test", 20)
		w.visit(append(sleepers, "gone.test", "bad.test")...)
		w.deleted.Store("gone.test", true)
		w.deleted.Store("bad.test", true)
		time.Sleep(day)
		reads := w.store.reads.Load()
		time.Sleep(30 * day)
		synctest.Wait()
		rig.Equal(t, "reads of certificates in a quiet month", w.store.reads.Load(), reads)
		rig.Equal(t, "there is no goroutine for each host", runtime.NumGoroutine() < idle+len(sleepers)/2, true)

		// The edge on duty goes for good.
		onDuty := slices.IndexFunc(w.edges, func(e *edge) bool { return len(e.renewer.expiries()) == len(sleepers) })
		w.edges[onDuty].stop()
		w.edges = slices.Delete(w.edges, onDuty, onDuty+1)
		time.Sleep(35 * day)
		for _, name := range sleepers {
			orders := w.authority.ordersOf(name)
			rig.Equal(t, "orders for "+name, len(orders), 2)
			rig.Equal(t, "the renewal names the old certificate, in its window", orders[1].exempt && orders[1].at.Before(orders[1].replaces.until.Add(time.Minute)), true)
		}
		rig.Equal(t, "orders for the deleted name", len(w.authority.ordersOf("gone.test")), 1)
		rig.Equal(t, "certificates in an edge's memory", len(w.edges[0].cache.expiries()), 0)

		rig.Must(t, w.vault.prune(t.Context()))
		for key, want := range map[string]bool{certificateKey("gone.test"): false, failureKey("bad.test"): false, certificateKey(sleepers[0]): true, budgetKey: true} {
			_, stored := w.store.objects.Load(prefix + digest(mockDirectory) + "/" + key)
			rig.Equal(t, key+" is stored", stored, want)
		}
	})
}

func TestAWindowThatMovesForwardReplacesTheCertificateOnEveryEdge(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.visit("a.test")
		time.Sleep(day)
		w.authority.with(func() {
			for _, cert := range w.authority.certs {
				cert.from = time.Now().Add(-time.Hour)
				cert.until = time.Now()
			}
		})
		w.keepVisiting(8*time.Hour, 10*time.Minute, "a.test")
		orders := w.authority.ordersOf("a.test")
		rig.Equal(t, "orders", len(orders), 2)
		for _, e := range w.edges {
			rig.Equal(t, "the edge has the new one", e.cache.peek("a.test").From.Before(orders[1].at.Truncate(time.Second)), false)
		}
	})
}

func TestARenewalOutlastsTrouble(t *testing.T) {
	for name, c := range map[string]struct {
		begin, end func(*world)
		// The certificate is issued on the first day, and replaced by this one.
		by time.Duration
	}{
		"the authority names no window":     {begin: func(w *world) { w.authority.noARI = true }, by: 61 * day},
		"the authority forgets the account": {begin: func(w *world) { w.authority.forgotten = w.authority.accounts }, by: 66 * day},
		"the window is after the end": {begin: func(w *world) {
			for _, cert := range w.authority.certs {
				cert.from = cert.from.Add(lifetime)
				cert.until = cert.until.Add(lifetime)
			}
		}, by: 76 * day},
		"the store is down":        {func(w *world) { w.store.down.Store(true) }, func(w *world) { w.store.down.Store(false) }, 68 * day},
		"the name leads elsewhere": {func(w *world) { w.broken.Store("a.test", true) }, func(w *world) { w.broken.Delete("a.test") }, 70 * day},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				end := time.Now().Add(c.by)
				w.visit("a.test")
				if c.end != nil {
					time.Sleep(59 * day)
					w.authority.with(func() { c.begin(w) })
					time.Sleep(8 * day)
					c.end(w)
				} else {
					w.authority.with(func() { c.begin(w) })
				}
				time.Sleep(time.Until(end))
				w.authority.with(func() { rig.Equal(t, "certificates issued", w.authority.issued["a.test"], 2) })
				w.staysWithinLimits()
			})
		})
	}
}
