package meter

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/core/usage"
)

// totals are the metrics of all that this node has counted, whatever the host.
type totals struct {
	requests, bytesIn, bytesOut, awake, cpu, memory prometheus.Counter
}

func newTotals(registry prometheus.Registerer) totals {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	bytes := with.NewCounterVec(prometheus.CounterOpts{Name: "torpor_usage_bytes_total", Help: "Bodies of the requests that count as usage, and of their answers."}, []string{"direction"})
	return totals{
		requests: counter("torpor_usage_requests_total", "Requests that went to an app or got a static file."),
		bytesIn:  bytes.WithLabelValues("in"),
		bytesOut: bytes.WithLabelValues("out"),
		awake:    counter("torpor_usage_awake_seconds_total", "Time in which hosts had processes and were not hibernated."),
		cpu:      counter("torpor_usage_cpu_seconds_total", "User and system time of the hosts' processes."),
		memory:   counter("torpor_usage_memory_byte_seconds_total", "Resident memory of the hosts' processes, over their awake time."),
	}
}

// add takes no figure below zero, on which a counter would panic.
func (t totals) add(counts usage.Counts) {
	grow := func(total prometheus.Counter, by int64, perUnit float64) { total.Add(float64(max(by, 0)) / perUnit) }
	grow(t.requests, counts.Requests, 1)
	grow(t.bytesIn, counts.BytesIn, 1)
	grow(t.bytesOut, counts.BytesOut, 1)
	grow(t.awake, counts.AwakeMillis, 1e3)
	grow(t.cpu, counts.CPUMicros, 1e6)
	grow(t.memory, counts.MemoryByteSeconds, 1)
}
