package supervise

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// meter counts for the actors of one kind.
type meter struct {
	restarts, failedJobs prometheus.Counter

	mu    sync.Mutex
	alive map[*backlog]struct{}
}

// backlog counts the messages in one actor's mailbox. A total for all actors
// would keep those that an actor drops when it stops.
type backlog struct{ atomic.Int64 }

func newMeter(registry prometheus.Registerer, kind string) *meter {
	with, labels := promauto.With(registry), prometheus.Labels{"kind": kind}
	m := &meter{
		alive: map[*backlog]struct{}{},
		restarts: with.NewCounter(prometheus.CounterOpts{
			Name: "torpor_actor_restarts_total", Help: "Actors restarted after a panic.", ConstLabels: labels,
		}),
		failedJobs: with.NewCounter(prometheus.CounterOpts{
			Name: "torpor_actor_step_failures_total", Help: "Steps of the leader's work that failed, and are tried again.", ConstLabels: labels,
		}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_actors", Help: "Actors that run.", ConstLabels: labels}, m.actors)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "torpor_actor_mailbox_messages", Help: "Messages that wait in mailboxes.", ConstLabels: labels}, m.messages)
	return m
}

func (m *meter) add() *backlog {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := new(backlog)
	m.alive[waiting] = struct{}{}
	return waiting
}

func (m *meter) remove(waiting *backlog) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.alive, waiting)
}

func (m *meter) actors() float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return float64(len(m.alive))
}

func (m *meter) messages() (sum float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for waiting := range m.alive {
		sum += float64(waiting.Load())
	}
	return sum
}
