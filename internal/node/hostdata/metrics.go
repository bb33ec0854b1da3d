package hostdata

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/storage/replica"
)

// Provenance is where a wake found its host's data.
type Provenance string

// A host that has never run starts from nothing.
const (
	FromDisk    Provenance = "local"
	FromStore   Provenance = "store"
	FromNothing Provenance = "new"
)

// Provenance says where Open found the data.
func (d *Data) Provenance() Provenance { return d.provenance }

// The results of a standby's pass.
const (
	passOK     = "ok"
	passNoRoom = "no-room"
	passError  = "error"
)

type metrics struct {
	rounds, evictions, compactFailures prometheus.Counter
	read, sent, fetched                prometheus.Counter
	standbyPasses                      *prometheus.CounterVec
	fallbacks                          *prometheus.CounterVec
	gate                               prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, m *Manager) metrics {
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_replication_unhealthy_hosts", Help: "Running hosts of which something is not being saved."},
		func() (count float64) {
			for _, d := range m.opened() {
				if !d.status().Healthy() {
					count++
				}
			}
			return count
		})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_replication_lag_seconds", Help: "Age of the oldest change on this node that is not saved."},
		func() (lag float64) {
			for _, d := range m.opened() {
				lag = max(lag, d.status().Lag.Seconds())
			}
			return lag
		})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_disk_free_bytes", Help: "Free space on the disk that contains the hosts' data."},
		func() float64 { return float64(m.freeBytes()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_disk_reserve_bytes", Help: "Free space below which the host that fills the disk is stopped."},
		func() float64 { return float64(m.space().Reserve) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_disk_sleeping_bytes", Help: "Size of the local copies of sleeping hosts."},
		func() float64 { return float64(m.sleepingBytes()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_standby_copies", Help: "Complete copies of other nodes' hosts that this node keeps."},
		func() float64 {
			count, _ := m.countSpares()
			return float64(count)
		})
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_standby_bytes", Help: "Size of those copies."},
		func() float64 {
			_, bytes := m.countSpares()
			return float64(bytes)
		})
	fallbacks := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "torpor_replication_fallbacks_total", Help: "Times that a shortcut could not be proven, so that a whole file was compared or every file looked at.",
	}, []string{"shortcut"})
	for _, from := range []replica.Fallback{replica.FallbackWAL, replica.FallbackAppend, replica.FallbackScan} {
		fallbacks.WithLabelValues(string(from))
	}
	standbyPasses := factory.NewCounterVec(prometheus.CounterOpts{Name: "torpor_standby_updates_total", Help: "Attempts to bring a standby up to date."}, []string{"result"})
	for _, result := range []string{passOK, passNoRoom, passError} {
		standbyPasses.WithLabelValues(result)
	}
	return metrics{
		standbyPasses:   standbyPasses,
		fetched:         counter("torpor_replication_fetched_bytes_total", "Bytes of hosts' data that wakes, moves and standbys have fetched from the store."),
		fallbacks:       fallbacks,
		read:            counter("torpor_replication_read_bytes_total", "Bytes of the apps' files that were read to find changes."),
		sent:            counter("torpor_replication_sent_bytes_total", "Bytes that rounds have sent to the store."),
		rounds:          counter("torpor_replication_rounds_total", "Rounds saved."),
		evictions:       counter("torpor_disk_evictions_total", "Sleepers evicted to free the disk."),
		compactFailures: counter("torpor_compaction_failures_total", "Compactions that failed."),
		gate: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "torpor_gate_wait_duration_seconds", Help: "Time that an app's bytes waited for a round.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 16),
		}),
	}
}

// countPass leaves out a pass that was interrupted, as by a wake that takes the copy over.
func (m metrics) countPass(err error) {
	switch {
	case err == nil:
		m.standbyPasses.WithLabelValues(passOK).Inc()
	case errors.Is(err, errNoRoom):
		m.standbyPasses.WithLabelValues(passNoRoom).Inc()
	case !errors.Is(err, context.Canceled):
		m.standbyPasses.WithLabelValues(passError).Inc()
	}
}
