package host

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/core/buildid"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/node/hostdata"
)

// fromThaw is the source of a wake that only lets frozen processes go on.
const fromThaw = "thaw"

type metrics struct {
	// active has a gauge for each state in which a host may have processes.
	active   map[string]prometheus.Gauge
	wakes    map[hostdata.Provenance]prometheus.Observer
	thaws    prometheus.Observer
	failures *prometheus.CounterVec
	// failedPosts and failedCommands count those of schedules.
	failedPosts, failedCommands prometheus.Counter

	mu sync.Mutex
	// failed has the build with which each host's last wake failed. It outlives the host's actor.
	failed map[state.HostRef]buildid.Start
}

func newMetrics(r *Registry) *metrics {
	with, pool := promauto.With(r.cfg.Metrics), r.cfg.Capacity
	active := with.NewGaugeVec(prometheus.GaugeOpts{Name: "torpor_hosts_active", Help: "This node's hosts that are not proven stopped."}, []string{"state"})
	wakes := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "torpor_wake_duration_seconds", Help: "Time from the start of a wake until the app serves, by where its data came from.",
		Buckets: prometheus.ExponentialBuckets(0.0005, 2, 19),
	}, []string{"source"})
	m := &metrics{
		active: map[string]prometheus.Gauge{}, wakes: map[hostdata.Provenance]prometheus.Observer{}, thaws: wakes.WithLabelValues(fromThaw),
		failures: with.NewCounterVec(prometheus.CounterOpts{Name: "torpor_host_failures_total", Help: "Failed wakes and crashes."}, []string{"reason"}),
		failed:   map[state.HostRef]buildid.Start{},
	}
	scheduled := with.NewCounterVec(prometheus.CounterOpts{Name: "torpor_schedule_failures_total", Help: "Scheduled POSTs and commands that failed."}, []string{"kind"})
	m.failedPosts, m.failedCommands = scheduled.WithLabelValues("post"), scheduled.WithLabelValues("run")
	for _, phase := range []lifecycle.Phase{lifecycle.Waking, lifecycle.Awake, lifecycle.Frozen, lifecycle.Hibernated, lifecycle.Working, lifecycle.Stopping, lifecycle.Unproven} {
		m.active[string(phase)] = active.WithLabelValues(string(phase))
	}
	for _, source := range []hostdata.Provenance{hostdata.FromDisk, hostdata.FromStore, hostdata.FromNothing} {
		m.wakes[source] = wakes.WithLabelValues(string(source))
	}
	for _, reason := range lifecycle.Reasons() {
		m.failures.WithLabelValues(string(reason))
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_hosts_failed", Help: "Hosts that are down because their last wake on this node failed."}, r.countFailed)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_wakes_waiting", Help: "Wakes that wait for room on the node."},
		func() float64 { return float64(pool.Usage().Waiting) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_hosts_memory_bytes", Help: "Memory of the awake hosts, as it counts against --max-memory."},
		func() float64 { return float64(pool.Usage().Memory) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_hosts_hibernated_memory_bytes", Help: "Memory that hibernated hosts keep, because swap has not taken it."},
		func() float64 { return float64(pool.HibernatedMemory()) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "torpor_hosts_displaced_total", Help: "Idle hosts put to sleep to make room."},
		func() float64 { return float64(pool.Usage().Evictions) })
	return m
}

// counted is what the metrics show of one host.
type counted struct {
	state string
	// failedWith is a build, if the host is down because that failed.
	failedWith buildid.Start
}

// count keeps the gauges in step with the lifecycle.
func (a *hostActor) count() {
	m, status := a.registry.metrics, a.life.Status()
	now := counted{state: status.State}
	if a.life.Phase() == lifecycle.Unproven {
		now.state = string(lifecycle.Unproven)
	} else if status.State == lifecycle.Down && status.Reason == string(status.Failure.Reason) {
		now.failedWith = status.Failure.Build
	}
	before := a.counted
	a.counted = now
	if now == before {
		return
	}
	if gauge, ok := m.active[before.state]; ok {
		gauge.Dec()
	}
	if gauge, ok := m.active[now.state]; ok {
		gauge.Inc()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.failed, a.entry.ref)
	if !now.failedWith.IsZero() {
		m.failed[a.entry.ref] = now.failedWith
	}
}

// countFailed leaves out the hosts that have gone, or have another build to try: their actors may have retired before that.
func (r *Registry) countFailed() (count float64) {
	r.metrics.mu.Lock()
	failed := maps.Clone(r.metrics.failed)
	r.metrics.mu.Unlock()
	now := r.cfg.Cluster.State()
	for ref, build := range failed {
		if c, err := now.Find(ref); err == nil {
			if plan := r.Plan(now, c); plan.Denial == "" && !plan.Withheld && plan.Build == build {
				count++
			}
		}
	}
	return count
}

func (m *metrics) woke(from hostdata.Provenance, took time.Duration) {
	m.wakes[from].Observe(took.Seconds())
}

func (m *metrics) timeThaw(thawed <-chan struct{}) {
	began := time.Now()
	go func() {
		<-thawed
		m.thaws.Observe(time.Since(began).Seconds())
	}()
}
