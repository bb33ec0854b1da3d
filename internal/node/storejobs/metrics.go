package storejobs

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// fetchCounts counts the builds that this node has tried to fetch from a store.
type fetchCounts struct{ ok, failed prometheus.Counter }

func newFetchCounts(registry prometheus.Registerer) fetchCounts {
	fetches := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "torpor_build_fetches_total", Help: "Attempts to fetch an app's build that this node lacks.",
	}, []string{"result"})
	return fetchCounts{ok: fetches.WithLabelValues("ok"), failed: fetches.WithLabelValues("error")}
}

func (c fetchCounts) count(err error) {
	if err == nil {
		c.ok.Inc()
	} else {
		c.failed.Inc()
	}
}
