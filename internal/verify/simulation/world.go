// Package simulation runs the real state machines and decisions of internal/core in a model
// of a cluster: its log, network, stores, apps, gate, host data and drivers. The
// model takes its steps in the order that the real code does, so a change to
// either belongs in both. One seed decides everything.
package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/state"
)

// Safeguard is a step of the protocol that a run can leave out, to show that the checks notice.
type Safeguard string

// The safeguards.
const (
	MarkerCheck   Safeguard = "the marker check"
	VerifyWait    Safeguard = "the wait before a fence is verified"
	FreshEpoch    Safeguard = "a fresh epoch per attempt"
	FenceEvidence Safeguard = "applying the fence before giving evidence"
)

// Options say what to run.
type Options struct {
	Seed    uint64
	Without Safeguard
	// Trace, if set, gets a line for each fault, command and change of phase.
	Trace io.Writer
}

// Tally counts what happened in a run, by name.
type Tally map[string]int

const (
	// faultsFor is how long faults go on, and healWithin how long the cluster then has to mend.
	faultsFor  = 40 * time.Second
	healWithin = 3 * time.Minute
)

type world struct {
	Options
	rng        *rand.Rand
	now        time.Duration
	eventQueue eventQueue
	serial     uint64
	tally      Tally
	broken     error

	nodes   []*node
	hosts   []*host
	buckets map[string]*bucket
	// log has the state after each entry.
	log    []*state.State
	leader *daemon
	faultMix
	// calmAt is when the last late message has arrived.
	calmAt time.Duration
}

// Run plays one seed, and returns the first promise that was broken.
func Run(opts Options) (Tally, error) {
	w := &world{Options: opts, rng: rand.New(rand.NewPCG(opts.Seed, 0)), tally: Tally{}, calmAt: faultsFor, buckets: map[string]*bucket{}}
	w.chooseFaults()
	w.bootstrap()
	defer func() {
		for _, n := range w.nodes {
			n.crash()
		}
	}()
	w.elect()
	w.after(2*time.Second, w.randomFault)
	w.after(2*time.Second, w.shuffle)
	for _, h := range w.hosts {
		w.visit(h)
	}
	w.runUntil(faultsFor, func() bool { return false })
	w.heal()
	if !w.runUntil(faultsFor+healWithin, func() bool { return w.unfinished() == "" }) {
		w.fail("no progress: %s", w.unfinished())
	}
	return w.tally, w.broken
}

// bootstrap starts from a snapshot: five workers in two regions, of which three vote, and three hosts.
func (w *world) bootstrap() {
	var records []state.Record
	for _, region := range []string{"east", "west"} {
		w.buckets[region] = newBucket()
		records = append(records, state.Region{Name: region})
	}
	for i, name := range []string{"east1", "east2", "west1", "east3", "west2"} {
		n := &node{world: w, name: name, region: name[:4], votes: i < 3, rate: w.clockRate(), disk: map[*host]*folder{}}
		member := state.Node{Name: name, ID: name, Region: n.region, Roles: []string{state.Worker}, Enrollment: uint64(i + 1)}
		if n.votes {
			member.Roles = append(member.Roles, state.Control)
		}
		w.nodes, records = append(w.nodes, n), append(records, member)
	}
	for i, settings := range []config.Config{{}, {Idle: 300 * time.Millisecond}, {Idle: 2 * time.Second, Hibernate: 200 * time.Millisecond}} {
		name, on := string(rune('a'+i)), pick(w, w.nodes)
		settings.Name = name
		c := &claim.Claim{
			Identity:  claim.Identity{Name: name, App: name, Incarnation: name},
			Placement: claim.Placement{Region: on.region, Holder: claim.Holder{Node: on.name, Enrollment: uint64(on.number() + 1)}},
			Version:   1,
		}
		w.hosts = append(w.hosts, &host{ref: state.RefOf(c)})
		records = append(records, state.App{Name: name, Build: buildid.Parse(name)}, &state.Build{ID: buildid.Parse(name), Config: settings}, state.Host{Claim: c})
	}
	records = append(records, state.Meta{ClusterID: "simulated", Serial: uint64(len(w.nodes)), Home: "east"})
	first, _ := state.Restore(func(yield func(state.Record, error) bool) { // it fails only if the records do
		for i := 0; i < len(records) && yield(records[i], nil); i++ {
		}
	})
	w.log = []*state.State{first}
	for _, n := range w.nodes {
		n.start()
	}
}

func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for w.broken == nil && w.eventQueue[0].at <= limit {
		next := w.eventQueue.take()
		w.now = next.at
		next.do()
		w.tally["steps"]++
		w.check()
		if done() {
			return true
		}
	}
	return false
}

func (w *world) fail(format string, args ...any) {
	if w.broken == nil {
		w.broken = fmt.Errorf("at %s: %s", w.now, fmt.Sprintf(format, args...))
	}
}

func (w *world) note(format string, args ...any) {
	if w.Trace != nil {
		_, _ = fmt.Fprintf(w.Trace, "%9.3f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...)) // a trace is only an aid
	}
}

func (w *world) id() string {
	w.serial++
	return fmt.Sprint("#", w.serial)
}

func (w *world) chance(p float64) bool { return w.rng.Float64() < p }

func (w *world) upTo(span time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(span)))
}

func pick[T any](w *world, from []T) T { return from[w.rng.IntN(len(from))] }
