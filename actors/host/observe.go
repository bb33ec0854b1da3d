package host

import (
	"fmt"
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

// publish shows the wake that serves to those who must not wait for the actor.
func (a *hostActor) publish() {
	if shown := a.cell.awake.Load(); a.life.Phase() != lifecycle.Awake {
		a.cell.awake.Store(nil)
	} else if shown == nil || *shown != a.wake {
		a.cell.awake.Store(new(a.wake))
	}
}

// observe notes a change of phase in the metrics and the logs.
func (a *hostActor) observe() {
	before, phase := a.shown, string(a.life.Phase())
	if phase == before {
		return
	}
	a.shown = phase
	m, log := a.directory.metrics, a.directory.cfg.Log
	if counted[before] {
		m.states.WithLabelValues(before).Dec()
	}
	if counted[phase] {
		m.states.WithLabelValues(phase).Inc()
	}
	switch {
	case a.life.Phase() == lifecycle.Awake:
		took := time.Since(a.wake.began)
		m.wakes.Observe(took.Seconds())
		log.Info("host awake", "host", a.cell.ref.Name, "build", a.wake.build, "seconds", took.Seconds())
		a.place.Log.Note(fmt.Sprintf("awake on build %.12s after %s", a.wake.build, took.Round(100*time.Microsecond)))
	case a.life.Phase() == lifecycle.Unproven:
		log.Error("a host's stop is not proven", "host", a.cell.ref.Name, "error", a.life.Doubt())
		a.place.Log.Note("the stop is not proven: " + a.life.Doubt())
	case before == string(lifecycle.Stopping) && !a.wake.chore, before == string(lifecycle.Unproven):
		log.Info("host stopped", "host", a.cell.ref.Name)
		a.place.Log.Note("stopped")
	}
}

// observeFailure keeps the app's output out of the node's log, since it may hold secrets.
func (a *hostActor) observeFailure(failure lifecycle.Failure) {
	a.directory.metrics.failures.WithLabelValues(string(failure.Reason)).Inc()
	a.directory.cfg.Log.Warn("host failed", "host", a.cell.ref.Name, "reason", failure.Reason)
	a.place.Log.Note(failure.Message)
}
