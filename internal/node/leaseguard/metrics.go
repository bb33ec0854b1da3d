package leaseguard

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// counts is shared by all the leases of one node.
type counts struct{ renewals, lapses atomic.Uint64 }

// RegisterMetrics adds the metrics of the node's lease.
func (g *Guard) RegisterMetrics(registry prometheus.Registerer) {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_lease_held", Help: "1 while this node may run hosts."}, func() float64 {
		if g.Current().Valid() {
			return 1
		}
		return 0
	})
	with.NewCounterFunc(prometheus.CounterOpts{Name: "torpor_lease_renewals_total", Help: "Renewals that the leader has committed."},
		func() float64 { return float64(g.counts.renewals.Load()) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "torpor_lease_lapses_total", Help: "Times that the lease ran out, and this node's hosts were frozen."},
		func() float64 { return float64(g.counts.lapses.Load()) })
}
