package host

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/core/lifecycle"
	"torpor/internal/core/pressure"
	"torpor/internal/core/timeline"
)

// addFailures completes the lifecycle's view with the timeline's, which also knows what happened on other nodes.
func (d *Description) addFailures(failures timeline.Failures, plan lifecycle.Plan) {
	if last := failures.Last(); last.At.After(d.Failure.At) {
		d.Failure = last
	}
	d.Crashing = failures.KeepsCrashing(cmp.Or(d.Running, plan.Build), time.Now())
}

// Lingering returns the problem that outlasts a host's failures, even if the host is awake again.
func (d Description) Lingering() string {
	switch {
	case d.Failure.Lingers(time.Now()):
		return string(d.Failure.Reason)
	case d.Crashing:
		return timeline.Crashing
	}
	return ""
}

func (r *Registry) exportTroubled() {
	export := func(problem string, count func(string) float64) {
		promauto.With(r.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "torpor_hosts_troubled", Help: "Hosts that keep crashing, or have lately hit a limit on memory, disk, processes or CPU.",
			ConstLabels: prometheus.Labels{"problem": problem},
		}, func() float64 { return count(problem) })
	}
	for _, problem := range []string{timeline.Crashing, string(lifecycle.OutOfMemory), string(lifecycle.DiskFull)} {
		export(problem, r.countTroubled)
	}
	export(pressure.ProcessLimit, r.countAtLimit)
	export(pressure.CPULimit, r.countAtLimit)
}

// countAtLimit leaves out the same hosts as countTroubled.
func (r *Registry) countAtLimit(problem string) (count float64) {
	now := r.cfg.Cluster.State()
	for ref, has := range r.cfg.Launcher.AtLimits() {
		if c, err := now.Find(ref); err == nil && has == problem && r.Plan(now, c).Denial == "" {
			count++
		}
	}
	return count
}

// countTroubled leaves out the hosts that have gone, or that an operator has stopped or fenced.
func (r *Registry) countTroubled(problem string) (count float64) {
	now := r.cfg.Cluster.State()
	for ref, failures := range r.cfg.Timelines.RecentFailures() {
		c, err := now.Find(ref)
		if err != nil {
			continue
		}
		var seen Description
		if active, found := r.find(ref.Incarnation); found {
			seen.Running = cmp.Or(active.awake.Load(), new(attempt)).build
		}
		plan := r.Plan(now, c)
		seen.addFailures(failures, plan)
		if plan.Denial == "" && seen.Lingering() == problem {
			count++
		}
	}
	return count
}
