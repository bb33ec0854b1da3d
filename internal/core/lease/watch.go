package lease

import (
	"maps"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

const (
	// stall is the gap between looks after which the leader distrusts what it has not seen.
	stall = time.Second
	// steady is the longest gap between the renewals of a node that is well.
	steady = 3 * Tick
	// A node that was fenced within flapWindow gets longer before the next time, up to maxBackoff.
	flapWindow = 10 * time.Minute
	maxBackoff = 30 * time.Second
)

// Step is what the leader should do about a node.
type Step int

// The steps.
const (
	// FenceSilent commits a fence if the helper's store answers.
	FenceSilent Step = iota + 1
	// FenceStoreless commits a fence if the helper's store answers and the node's does not.
	FenceStoreless
	// Verify writes the marker, waits WitnessOver, and commits that the fence is verified.
	Verify
)

// Verdict is a step, with the node as it was judged.
type Verdict struct {
	Step Step
	Node state.Node
	// Helper is a worker that could take the node's hosts.
	Helper state.Node
}

// Watch is one leader's memory of renewals. Each term of leadership starts with the zero value.
type Watch struct {
	looked time.Duration
	seen   map[claim.Holder]sighting
	flaps  map[string]flap
}

type sighting struct {
	renewals uint64
	// at is when the count was last seen to change, and steadySince when its unbroken run of changes began.
	at, steadySince time.Duration
	// storeUpAt is when the node last said that its store answers.
	storeUpAt time.Duration
	fenced    bool
}

type flap struct {
	count int
	last  time.Duration
}

// Look takes in the state at a time, and returns the steps that are due.
func (w Watch) Look(s *state.State, now time.Duration) (Watch, []Verdict) {
	next := Watch{looked: now, seen: map[claim.Holder]sighting{}, flaps: map[string]flap{}}
	maps.Copy(next.flaps, w.flaps)
	for node := range s.Nodes() {
		was, known := w.seen[node.Holder()]
		if !known || now-w.looked > stall {
			was = sighting{renewals: node.Pulse.Renewals, at: now, steadySince: now, storeUpAt: now, fenced: node.Fence.Phase != ""}
		}
		if node.Fence.Phase != "" && !was.fenced && node.Fence.Reason != state.ShutDown {
			next.flaps[node.Name] = flap{count: next.recentFlaps(node, now) + 1, last: now}
		}
		next.seen[node.Holder()] = was.after(node, now)
	}
	var verdicts []Verdict
	for node := range s.Nodes() {
		if verdict, due := next.judge(s, node, now); due {
			verdicts = append(verdicts, verdict)
		}
	}
	return next, verdicts
}

func (s sighting) after(node state.Node, now time.Duration) sighting {
	if node.Pulse.Renewals != s.renewals {
		if now-s.at > steady {
			s.steadySince = now
		}
		s.renewals, s.at = node.Pulse.Renewals, now
	}
	if !node.Pulse.StoreDown {
		s.storeUpAt = now
	}
	s.fenced = node.Fence.Phase != ""
	return s
}

func (w Watch) recentFlaps(node state.Node, now time.Duration) int {
	if f := w.flaps[node.Name]; now-f.last < flapWindow {
		return f.count
	}
	return 0
}

func (w Watch) judge(s *state.State, node state.Node, now time.Duration) (Verdict, bool) {
	seen := w.seen[node.Holder()]
	switch {
	case node.Fence.Phase == state.Committed:
		// Unless the node was fenced for silence, its Raft lease may still be valid, so the verification waits until that is over.
		return Verdict{Step: Verify, Node: node}, node.Fence.Reason == state.Silent || now-seen.at >= RaftOver
	case node.Fence.Phase != "" || !node.Is(state.Worker) || !node.Active && s.HostCountOn(node.Name) == 0:
		return Verdict{}, false
	}
	// The first fence and the next come at once: a machine that reboots is not flapping.
	wait := RaftOver + min(time.Duration(max(w.recentFlaps(node, now)-1, 0))*RaftOver, maxBackoff)
	step := FenceSilent
	if now-seen.at < wait {
		if now-seen.storeUpAt < wait {
			return Verdict{}, false
		}
		step = FenceStoreless
	}
	// The helper has renewed all through the wait, so the silence is the node's own.
	helpers := slices.DeleteFunc(s.NodesIn(node.Region), func(n state.Node) bool {
		heard := w.seen[n.Holder()]
		return n.Name == node.Name || !s.Eligible(n) || now-heard.at > steady || now-heard.steadySince < RaftOver
	})
	if len(helpers) == 0 {
		return Verdict{}, false
	}
	return Verdict{Step: step, Node: node, Helper: helpers[0]}, true
}
