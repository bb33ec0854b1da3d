package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	opPut     = "put"
	opGet     = "get"
	opList    = "list"
	opFolders = "folders"
	opDelete  = "delete"

	resultOK        = "ok"
	resultNotFound  = "not-found"
	resultCancelled = "cancelled"
	resultError     = "error"
)

type metrics struct {
	calls   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) (metrics, error) {
	calls, callsErr := register(registry, prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "torpor_store_calls_total",
		Help: "Calls to the store, by operation and result. Retries and pages are part of one call.",
	}, []string{"op", "result"}))
	seconds, secondsErr := register(registry, prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "torpor_store_call_duration_seconds",
		Help:    "Time that calls to the store took; for a get, until the object began to arrive.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2.5, 14),
	}, []string{"op"}))
	if err := errors.Join(callsErr, secondsErr); err != nil {
		return metrics{}, fmt.Errorf("register the store's metrics: %w", err)
	}
	// A series that starts at zero lets an alert see the first error as a rise.
	for _, op := range []string{opPut, opGet, opList, opFolders, opDelete} {
		for _, result := range []string{resultOK, resultNotFound, resultCancelled, resultError} {
			calls.WithLabelValues(op, result)
		}
		seconds.WithLabelValues(op)
	}
	return metrics{calls: calls, seconds: seconds}, nil
}

// register shares a collector with any store opened earlier on the registry.
func register[C prometheus.Collector](registry prometheus.Registerer, collector C) (C, error) {
	if registry == nil {
		return collector, nil
	}
	err := registry.Register(collector)
	if earlier, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if same, ok := earlier.ExistingCollector.(C); ok {
			return same, nil
		}
	}
	return collector, err
}

func (m metrics) observe(op string, took time.Duration, err error) {
	result := resultError
	switch {
	case err == nil:
		result = resultOK
	case errors.Is(err, ErrNotFound):
		result = resultNotFound
	case errors.Is(err, context.Canceled):
		result = resultCancelled
	}
	m.calls.WithLabelValues(op, result).Inc()
	m.seconds.WithLabelValues(op).Observe(took.Seconds())
}
