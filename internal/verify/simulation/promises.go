package simulation

import (
	"fmt"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// host is what the checks know of one.
type host struct {
	ref state.HostRef
	// acknowledged is the longest history that a client has been shown, and writtenAt the time of its last write.
	acknowledged *change
	writtenAt    time.Duration
	// changed is set when its data, its claim or its place in a store may have changed.
	changed bool
}

func (h *host) in(s *state.State) *claim.Claim {
	c, _ := s.Claim(h.ref.Name)
	return c
}

// acknowledge judges an answer as it leaves the gate. earlier is what had been acknowledged when its request arrived.
func (t *task) acknowledge(h *host, shown, earlier *change, wrote bool) {
	switch {
	case !shown.includes(h.acknowledged) && !h.acknowledged.includes(shown):
		t.fail("two writers: %s shows a history of %s that forks from the acknowledged one", t.name, h.ref.Name)
	case !t.badClocks && !shown.includes(earlier):
		t.fail("stale read: %s shows %d changes of %s, after %d were acknowledged", t.name, shown.size(), h.ref.Name, earlier.size())
	case shown.size() > h.acknowledged.size():
		h.acknowledged, h.changed = shown, true
	}
	if wrote {
		h.writtenAt = t.now
		t.tally["acknowledged writes"]++
	}
}

// checkStart judges a copy as clients are let in. A fenced node may admit requests to any copy, since its gate stays shut.
func (w *world) checkStart(r *run) {
	if !w.head().Standing(r.under.holder) {
		return
	}
	name, source := r.host.ref.Name, r.host.in(w.head()).Source
	switch at := r.replica.at; {
	case !r.folder.data.includes(r.host.acknowledged):
		w.fail("lost write: %s starts on %s without what was acknowledged", name, r.name)
	case at.Epoch != source.Epoch || at.Round < source.Round:
		w.fail("old copy: %s starts on %s at %s, and has reached %s", name, r.name, at, source)
	}
}

func (w *world) checkClaims(before, after *state.State) {
	for _, h := range w.hosts {
		was, c := h.in(before), h.in(after)
		if was == c {
			continue
		}
		h.changed = true
		w.faultAtStep(was, c)
		if err := c.Malformed(); err != nil {
			w.fail("%v", err)
		}
		if holder, err := after.Member(c.Holder); err != nil || holder.Region != c.Region {
			w.fail("%s is in region %s, and its holder is %v", c.Name, c.Region, c.Holder)
		}
		if c.Source.Epoch < was.Source.Epoch || c.Source.Epoch == was.Source.Epoch && c.Source.Round < was.Source.Round {
			w.fail("the position of %s went back from %s to %s", c.Name, was.Source, c.Source)
		}
		if _, lost := after.Loss(was); lost && c.Holder.Node != was.Holder.Node {
			w.tally["takeovers"]++
		}
	}
}

// check runs after every step.
func (w *world) check() {
	for _, h := range w.hosts {
		if h.changed {
			h.changed = false
			w.checkStored(h)
		}
		if !w.badClocks {
			w.checkProcesses(h)
		}
	}
}

// checkStored asks what the next holder would get if this one were lost now.
func (w *world) checkStored(h *host) {
	c := h.in(w.head())
	if c.Source.Epoch == 0 && h.acknowledged == nil {
		return
	}
	if _, data, err := w.buckets[c.Region].newest(h, c.Source); err != nil {
		w.fail("lost write: %s cannot be restored from %s in %s: %v", c.Name, c.Source, c.Region, err)
	} else if !data.includes(h.acknowledged) {
		w.fail("lost write: epoch %d of %s lacks what was acknowledged", c.Source.Epoch, c.Name)
	}
}

// checkProcesses counts a process as frozen unless its lease is valid.
func (w *world) checkProcesses(h *host) {
	var serving *node
	for _, n := range w.nodes {
		a := n.running.actors[h]
		if n.running.dead || a == nil || a.run == nil {
			continue
		}
		if !a.run.appRuns || !n.leaseValid(a.run.under) {
			continue
		}
		if member, _ := w.head().Node(n.name); member.Holder() != a.run.under.holder || member.Fence.Phase == state.Verified {
			w.fail("unfenced process: %s runs on %s under a verified fence", h.ref.Name, n.name)
		}
		if !a.run.opened {
			continue
		}
		if serving != nil {
			w.fail("two writers: %s runs for clients on %s and on %s", h.ref.Name, serving.name, n.name)
		}
		serving = n
	}
}

// unfinished names something that a healed cluster has yet to do, if there is any.
func (w *world) unfinished() string {
	now := w.head()
	for _, h := range w.hosts {
		if h.writtenAt < w.calmAt+time.Second {
			return "the host " + h.ref.Name + " takes no write"
		}
	}
	for c := range now.Pending() {
		return fmt.Sprintf("the host %s is left with %+v and the duties %+v", c.Name, c.Transition, c.Duties)
	}
	for member := range now.Nodes() {
		if n := w.named(member.Name); n != w.gone && !now.Eligible(member) {
			return fmt.Sprintf("the node %s has not come back: %+v", n.name, member)
		}
	}
	return ""
}
