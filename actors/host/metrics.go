package host

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/core/lifecycle"
	"torpor/internal/system/room"
)

type metrics struct {
	actors, frozen prometheus.Gauge
	thaws          prometheus.Counter
	states         *prometheus.GaugeVec
	wakes          prometheus.Histogram
	failures       *prometheus.CounterVec
}

// counted lists the states that have a gauge. Each of them needs an actor.
var counted = map[string]bool{
	string(lifecycle.Waking): true, string(lifecycle.Awake): true, string(lifecycle.Working): true,
	string(lifecycle.Stopping): true, string(lifecycle.Unproven): true,
}

func newMetrics(registry prometheus.Registerer, r *room.Room) metrics {
	factory := promauto.With(registry)
	m := metrics{
		actors: factory.NewGauge(prometheus.GaugeOpts{Name: "torpor_host_actors", Help: "Hosts that have an actor."}),
		frozen: factory.NewGauge(prometheus.GaugeOpts{Name: "torpor_hosts_frozen", Help: "Awake hosts whose processes are paused."}),
		thaws:  factory.NewCounter(prometheus.CounterOpts{Name: "torpor_thaws_total", Help: "Frozen hosts that were wanted again."}),
		states: factory.NewGaugeVec(prometheus.GaugeOpts{Name: "torpor_hosts_active", Help: "This node's hosts that are not proven stopped."}, []string{"phase"}),
		wakes: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "torpor_wake_duration_seconds", Help: "Time from the start of a wake to its passing probe.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 16),
		}),
		failures: factory.NewCounterVec(prometheus.CounterOpts{Name: "torpor_host_failures_total", Help: "Failed wakes and crashes."}, []string{"reason"}),
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_wakes_waiting", Help: "Wakes that wait for room on the node."},
		func() float64 { return float64(r.Usage().Waiting) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_hosts_memory_bytes", Help: "Memory of the awake hosts, as it counts against --max-memory."},
		func() float64 { return float64(r.Usage().Memory) })
	factory.NewCounterFunc(prometheus.CounterOpts{Name: "torpor_hosts_displaced_total", Help: "Idle hosts put to sleep to make room."},
		func() float64 { return float64(r.Usage().Evictions) })
	for phase := range counted {
		m.states.WithLabelValues(phase)
	}
	return m
}

func (m metrics) shift(before, phase string) {
	if counted[before] {
		m.states.WithLabelValues(before).Dec()
	}
	if counted[phase] {
		m.states.WithLabelValues(phase).Inc()
	}
}

func (a *hostActor) countWake(took time.Duration) { a.directory.metrics.wakes.Observe(took.Seconds()) }
