// Package supervise is how Torpor's actors are spawned and restarted.
package supervise

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	firstDelay = 5 * time.Millisecond
	maxDelay   = 5 * time.Second
	// forgetAfter is how long a panic counts toward the next delay.
	forgetAfter = time.Minute
)

// System is one node's actor system.
type System struct {
	actors  *actor.ActorSystem
	log     *slog.Logger
	metrics prometheus.Registerer
}

// NewSystem returns a system with no actors. The library's own log is dropped,
// because it prints undelivered messages whole.
func NewSystem(log *slog.Logger, metrics prometheus.Registerer) *System {
	silent := actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) })
	actors := actor.NewActorSystem(silent)
	mergeRegistry(actors.ProcessRegistry.LocalPIDs)
	return &System{actors: actors, log: log, metrics: metrics}
}

// mergeRegistry leaves the library one sharded map of actors in place of a thousand. Each shard
// keeps its memory once it has been used, so the heap would grow by 9 MB over the first 100,000 wakes.
func mergeRegistry(registry *actor.SliceMap) {
	first := registry.LocalPIDs[0]
	for _, other := range registry.LocalPIDs[1:] {
		other.IterCb(first.Set)
	}
	registry.LocalPIDs = slices.Clone(registry.LocalPIDs[:1])
}

// Supervisor watches over the actors of one kind. It restarts one that panics,
// alone and for ever, with a capped delay: to give up would strand its work,
// and to escalate would stop its siblings.
type Supervisor struct {
	root  *actor.RootContext
	log   *slog.Logger
	meter *meter
}

// Supervisor returns the supervisor of a new kind of actor.
func (s *System) Supervisor(kind string) *Supervisor {
	supervisor := &Supervisor{log: s.log.With("actor", kind), meter: newMeter(s.metrics, kind)}
	supervisor.root = actor.NewRootContext(s.actors, nil).WithGuardian(supervisor)
	return supervisor
}

// HandleFailure implements actor.SupervisorStrategy.
func (s *Supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, stats *actor.RestartStatistics, _, _ any) {
	s.meter.restarts.Inc()
	if stats.NumberOfFailures(forgetAfter) == 0 {
		stats.Reset()
	}
	stats.Fail()
	delay := min(firstDelay<<min(stats.FailureCount()-1, 16), maxDelay)
	time.AfterFunc(delay, func() { parent.RestartChildren(child) })
}

// Behavior is an actor whose messages have the type M. The same value serves
// across restarts, so its fields survive a panic, perhaps half updated.
type Behavior[M any] interface {
	// Started is called first, and again after each panic.
	Started(self Ref[M])
	// Receive must not block.
	Receive(message M)
}

// Ref is the address of an actor.
type Ref[M any] struct {
	supervisor *Supervisor
	pid        *actor.PID
	waiting    *backlog
}

// envelope keeps an actor's messages apart from the library's.
type envelope[M any] struct{ message M }

// Spawn starts an actor under s. The name appears in the log if it panics.
func Spawn[M any](s *Supervisor, name string, behavior Behavior[M]) Ref[M] {
	waiting := s.meter.add()
	props := actor.PropsFromFunc(func(ctx actor.Context) {
		defer func() {
			if reason := recover(); reason != nil {
				s.log.Error("an actor panicked and will restart", "name", name, "reason", fmt.Sprint(reason), "stack", string(debug.Stack()))
				panic(reason)
			}
		}()
		switch delivered := ctx.Message().(type) {
		case *actor.Started:
			behavior.Started(Ref[M]{s, ctx.Self(), waiting})
		case envelope[M]:
			waiting.Add(-1)
			behavior.Receive(delivered.message)
		}
	})
	return Ref[M]{s, s.root.Spawn(props), waiting}
}

// Send never blocks. A message for an actor that has stopped is dropped.
func (r Ref[M]) Send(message M) {
	r.waiting.Add(1)
	r.supervisor.root.Send(r.pid, envelope[M]{message})
}

// Stop ends the actor ahead of any messages that wait for it.
func (r Ref[M]) Stop() {
	r.supervisor.meter.remove(r.waiting)
	r.supervisor.root.Stop(r.pid)
}
