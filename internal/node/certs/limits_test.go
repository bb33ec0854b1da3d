package certs

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"torpor/internal/core/issuance"
	"torpor/internal/verify/rig"
)

var twentyBad = numbered("bad.customer%d.test", 20)

func TestThreeEdgesAndTwentyBadNamesStayWithinTheLimitsForAMonth(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.keepVisiting(3*time.Hour, 4*time.Minute, twentyBad...)
		for today, good := range numbered("day%d.example.test", 30) {
			w.restart(today % len(w.edges))
			w.elect()
			rig.Equal(t, "a new customer is served at once", slices.Equal(w.visit(append(twentyBad, good)...), []string{good}), true)
			w.keepVisiting(day, 5*time.Hour, twentyBad...)
		}
		w.staysWithinLimits()
		for _, name := range twentyBad {
			orders := w.authority.ordersOf(name)
			last := orders[len(orders)-1].at
			rig.Equal(t, "it is still tried", time.Since(last) < 2*day, true)
			// Any faster, and the limit on failures in a row would be reached in some later year.
			rig.Equal(t, "it fails once a day at most", last.Sub(orders[len(orders)-2].at) >= day, true)
			for i, order := range orders[5:] {
				rig.Equal(t, "no hour has six failures", order.at.Sub(orders[i].at) >= time.Hour, true)
			}
		}
		list, err := w.operator().List(t.Context())
		rig.Must(t, err)
		rig.Equal(t, "failures listed", list.Total, len(twentyBad))
		rig.Contains(t, list.Failures[0].Error, "the name leads elsewhere")
	})
}

func TestOneHostsAliasesLeaveCertificatesForOtherHosts(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for _, name := range numbered("alias%d.greedy.example.test", issuance.LetsEncryptPerDomain) {
			w.shown(name)
		}
		others := []string{"alias1.modest.example.test", "new.example.test"}
		rig.Equal(t, "both are served at once", slices.Equal(w.visit(others...), others), true)
		w.staysWithinLimits()
	})
}

func TestTheMockRefusesEdgesThatShareTooLittle(t *testing.T) {
	for name, c := range map[string]struct {
		forgets string
		load    func(*world)
		want    limit
	}{
		"no back-off": {failuresFolder, func(w *world) { w.keepVisiting(time.Minute, 10*time.Second, "bad.test") }, hourlyLimit},
		"no budget, and many domains": {budgetKey, func(w *world) {
			w.edges = w.edges[:1:1]
			w.visit(numbered("bad.customer%d.test", 160)...)
		}, ordersLimit},
		"no budget, and one domain": {budgetKey, func(w *world) {
			for _, name := range numbered("c%d.example.test", 51) {
				w.shown(name)
			}
		}, domainLimit},
		"no budget, and a wrong clock": {budgetKey, func(w *world) {
			w.authority.with(func() { w.authority.skew = -2 * lifetime })
			w.keepVisiting(time.Minute, 10*time.Second, "a.test")
		}, exactSetLimit},
		"a long run of failures": {"", func(w *world) {
			w.authority.with(func() { w.authority.buckets[bucketKey{consecutiveLimit, "bad.test"}] = bucket{1150, time.Now()} })
			w.keepVisiting(time.Hour, 10*time.Minute, "bad.test")
		}, consecutiveLimit},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				defer func(all []*edge) { w.edges = all }(w.edges)
				w.store.forgets.Store(c.forgets)
				c.load(w)
				rig.Equal(t, "refused for "+c.want.words, w.breaches()[c.want] > 0, true)
			})
		})
	}
}

func TestTheFiftyFirstNameOfADomainWaitsItsTurnAndIsListed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.visit(numbered("bad%d.example.test", 5)...)
		names := numbered("c%d.example.test", 52)
		rig.Equal(t, "names served at once", len(w.visit(names...)), 50)
		list, err := w.operator().List(t.Context())
		rig.Must(t, err)
		rig.Contains(t, list.Failures[len(list.Failures)-1].Error, "example.test has had", "--acme-wildcard")
		rig.Equal(t, "names of another domain served", len(w.visit("a.other.test")), 1)
		time.Sleep(203 * time.Minute)
		rig.Equal(t, "names served after one refill", len(w.visit(names...)), 51)
		w.staysWithinLimits()
	})
}

func TestBadNamesLeaveRoomForNewNamesAndRenewals(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		// The bad names want more than the whole of this budget.
		w.limits.Orders = 20
		for i := range w.edges {
			w.restart(i)
		}
		w.visit("old.test")
		time.Sleep(time.Hour)
		w.authority.with(func() {
			for _, cert := range w.authority.certs {
				cert.from = time.Now().Add(9 * time.Hour)
				cert.until = cert.from.Add(time.Minute)
			}
		})
		w.keepVisiting(8*time.Hour, 15*time.Minute, twentyBad...)
		for _, name := range numbered("new%d.test", 3) {
			w.keepVisiting(time.Hour, 15*time.Minute, twentyBad...)
			w.visit(twentyBad...)
			rig.Equal(t, name+" is served at once", len(w.visit(name)), 1)
		}
		orders := w.authority.ordersOf("old.test")
		rig.Equal(t, "orders for the old name", len(orders), 2)
		rig.Equal(t, "it is renewed in its window", orders[1].at.Before(orders[1].replaces.until.Add(time.Minute)), true)
		w.authority.with(func() {
			rig.Equal(t, "orders in 12 hours are at most five budgets", len(w.authority.orders) <= 100, true)
		})
	})
}

func TestTheAuthoritysPauseIsObeyedByEveryEdgeAndOutlastsARetry(t *testing.T) {
	const pause = 30 * time.Hour
	for name, c := range map[string]struct {
		status          int
		problem, detail string
		asDate          bool
		// stopped lists the other names that get no order meanwhile.
		stopped []string
	}{
		"a limit of the name":    {http.StatusTooManyRequests, acme.ProblemTypeRateLimited, exactSetLimit.words, true, nil},
		"a limit of the domain":  {http.StatusTooManyRequests, acme.ProblemTypeRateLimited, domainLimit.words, false, []string{"b.one.test"}},
		"a limit of the account": {http.StatusTooManyRequests, acme.ProblemTypeRateLimited, ordersLimit.words, false, []string{"b.one.test", "c.two.test"}},
		"maintenance":            {http.StatusServiceUnavailable, acme.ProblemTypeServerInternal, "down", false, []string{"b.one.test", "c.two.test"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				asked := 0
				refuseFirst := func(answer http.ResponseWriter) bool {
					asked++
					if asked > 1 {
						return false
					}
					answer.Header().Set("Retry-After", "108000")
					if c.asDate {
						answer.Header().Set("Retry-After", time.Now().Add(pause).UTC().Format(http.TimeFormat))
					}
					refuse(answer, c.status, c.problem, c.detail)
					return true
				}
				w.authority.with(func() { w.authority.refuse = refuseFirst })
				w.visit("a.one.test")
				_, err := w.operator().Forgive(t.Context(), "")
				rig.Must(t, err)
				w.restart(0)
				w.keepVisiting(pause-2*time.Hour, time.Hour, "a.one.test")
				w.authority.with(func() { rig.Equal(t, "requests for an order", asked, 1) })
				rig.Equal(t, "other names served", len(w.visit("b.one.test", "c.two.test")), 2-len(c.stopped))
				time.Sleep(2*time.Hour + time.Minute)
				rig.Equal(t, "names served after the pause", len(w.visit("a.one.test")), 1)
			})
		})
	}
}

func TestARetryEndsThePauseButNeverExceedsTheHourlyLimit(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		retry := func() issuance.Failure {
			list, err := w.operator().Forgive(t.Context(), "a.test")
			rig.Must(t, err)
			time.Sleep(loadPause)
			return list.Failures[0]
		}
		w.broken.Store("a.test", true)
		for range 30 {
			w.visit("a.test")
			retry()
		}
		w.staysWithinLimits()
		rig.Equal(t, "the operator is told to wait", retry().NextTry(time.Now()).After(time.Now()), true)

		w.keepVisiting(3*day, time.Hour, "a.test")
		w.broken.Delete("a.test")
		rig.Equal(t, "names served before the retry", len(w.visit("a.test")), 0)
		retry()
		rig.Equal(t, "names served after it", len(w.visit("a.test")), 1)
		list, err := w.operator().List(t.Context())
		rig.Must(t, err)
		rig.Equal(t, "failures listed", list.Total, 0)
	})
}

func TestAWrongClockCausesFewOrders(t *testing.T) {
	for _, skew := range []time.Duration{-80 * day, -2 * lifetime} {
		simulate(t, func(t *testing.T, w *world) {
			w.authority.with(func() { w.authority.skew = skew })
			w.keepVisiting(50*time.Minute, 10*time.Second, "a.test")
			if skew > -lifetime {
				rig.Equal(t, "orders while each is due when it comes", len(w.authority.ordersOf("a.test")), 1)
			}
			w.keepVisiting(3*day, time.Hour, "a.test")
			rig.Equal(t, "at most five orders, and two refills", len(w.authority.ordersOf("a.test")) <= 7, true)
			w.staysWithinLimits()
		})
	}
}

func TestAnEdgeLearnsThatPort80IsClosed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.shown("only443.one.test")
		w.shown("only443.two.test")
		rig.Equal(t, "orders for the first name", len(w.authority.ordersOf("only443.one.test")), 2)
		rig.Equal(t, "orders for the second", len(w.authority.ordersOf("only443.two.test")), 1)
	})
}

func TestWhatANamesServerAnswersPausesNoOtherName(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.authority.with(func() {
			w.authority.page = ordersLimit.words
			// The first challenge fails, and the order for the second is refused.
			w.authority.buckets[bucketKey{hourlyLimit, "bad.test"}] = bucket{hourlyLimit.size - 1, time.Now()}
		})
		w.visit("bad.test")
		rig.Equal(t, "refusals", w.breaches()[hourlyLimit], 1)
		rig.Equal(t, "other names served", len(w.visit("good.test")), 1)
	})
}

func TestAShortOutageDuringAnOrderCostsNeitherTheNameNorItsDomain(t *testing.T) {
	const outage = 10 * time.Second
	simulate(t, func(t *testing.T, w *world) {
		w.limits.PerDomain = 1
		w.restart(0)
		beginOutage := sync.OnceFunc(func() {
			w.store.down.Store(true)
			time.AfterFunc(outage, func() { w.store.down.Store(false) })
		})
		w.authority.with(func() {
			w.authority.refuse = func(http.ResponseWriter) bool {
				beginOutage()
				return false
			}
		})
		rig.Equal(t, "it is served during the outage", w.shown("a.test") != nil, false)
		time.Sleep(outage)
		rig.Equal(t, "it is served after the outage", w.shown("a.test") != nil, true)
	})
}
