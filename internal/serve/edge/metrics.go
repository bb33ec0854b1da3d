package edge

import (
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics have no label per host, so their size does not grow with the hosts.
type metrics struct {
	requests *prometheus.CounterVec
	byStatus [1000]atomic.Value // of prometheus.Counter; spares a warm request the label lookup
	refusals *prometheus.CounterVec
	held     prometheus.Histogram
	inFlight prometheus.Gauge

	failedHandshakes prometheus.Counter
	stalls           prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	m := &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "torpor_edge_requests_total",
			Help: "Finished requests, by status code; 499 means that the client left first.",
		}, []string{"code"}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{
			Name: "torpor_edge_refusals_total",
			Help: "Requests refused with 503, by reason.",
		}, []string{"reason"}),
		held: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "torpor_edge_hold_duration_seconds",
			Help:    "How long held requests waited until they were admitted or timed out.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 17),
		}),
		inFlight: with.NewGauge(prometheus.GaugeOpts{
			Name: "torpor_edge_requests_in_flight",
			Help: "Requests and streams in progress, held ones included.",
		}),
		stalls: with.NewCounter(prometheus.CounterOpts{
			Name: "torpor_edge_stalls_total",
			Help: "Requests and streams that were cut because the client made no progress.",
		}),
		failedHandshakes: with.NewCounter(prometheus.CounterOpts{
			Name: "torpor_edge_handshake_failures_total",
			Help: "TLS handshakes with clients that failed, those for unknown names included.",
		}),
	}
	// A series that starts at zero lets an alert see the first failure as a rise.
	for _, status := range []int{http.StatusOK, http.StatusNotFound, statusClientGone, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable} {
		m.requests.WithLabelValues(strconv.Itoa(status))
	}
	for reason := range explanations {
		m.refusals.WithLabelValues(reason)
	}
	return m
}

func (m *metrics) answered(status int) {
	counter, ok := m.byStatus[status].Load().(prometheus.Counter)
	if !ok {
		counter = m.requests.WithLabelValues(strconv.Itoa(status))
		m.byStatus[status].Store(counter)
	}
	counter.Inc()
}
