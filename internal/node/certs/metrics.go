package certs

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var expiryDesc = prometheus.NewDesc("torpor_certificate_earliest_expiry_timestamp_seconds",
	"When the first of the certificates that this node has for clients expires. Absent while it has none.", nil, nil)

// Metrics are a node's figures on the certificates that clients see.
type Metrics struct {
	ok, failed, deferred prometheus.Counter

	mu      sync.Mutex
	sources []func() []time.Time
}

// NewMetrics registers the certificate metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	orders := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "torpor_certificate_orders_total",
		Help: "Certificates that this node has ordered by ACME, renewals included, by result.",
	}, []string{"result"})
	m := &Metrics{ok: orders.WithLabelValues("ok"), failed: orders.WithLabelValues("error")}
	m.deferred = promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "torpor_certificate_orders_deferred_total",
		Help: "Times that this node put an order off to stay within the authority's limits.",
	})
	registry.MustRegister(m)
	return m
}

func (m *Metrics) watch(expiries func() []time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sources = append(m.sources, expiries)
}

// Describe implements prometheus.Collector.
func (*Metrics) Describe(out chan<- *prometheus.Desc) { out <- expiryDesc }

// Collect reports nothing while there are no certificates, since an alert would take any number for a date.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []time.Time
	for _, expiries := range m.sources {
		all = append(all, expiries()...)
	}
	if len(all) > 0 {
		out <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(slices.MinFunc(all, time.Time.Compare).Unix()))
	}
}
