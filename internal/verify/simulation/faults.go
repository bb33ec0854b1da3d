package simulation

import (
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// faultMix is the kinds and rates of one seed's faults.
type faultMix struct {
	// These are the chances that a message or a store call is lost, late or repeated.
	lost, late, repeated float64
	usual, startTime     time.Duration
	// badClocks makes clocks drift far beyond the tenth that is allowed.
	badClocks bool
	// Each seed has only some kinds of fault, and so has more of each.
	kinds []fault
	every time.Duration
	// stepFaultChance is the chance of a fault at each step of a claim.
	stepFaultChance float64
	// gone, if set, never returns.
	gone *node
}

type fault struct {
	name string
	// cause lets the fault last for the span, if it is of a kind that lasts.
	cause func(n *node, span time.Duration)
}

func (w *world) chooseFaults() {
	odds := []float64{0, 0.003, 0.02}
	w.faultMix = faultMix{
		lost: pick(w, odds), late: pick(w, odds), repeated: pick(w, odds) * 5, badClocks: w.chance(0.4),
		usual:     time.Duration(pick(w, []int{2, 20, 100})) * time.Millisecond,
		startTime: time.Duration(pick(w, []int{20, 1000})) * time.Millisecond,
		every:     time.Duration(pick(w, []int{2, 6, 12, 20})) * time.Second,
	}
	w.stepFaultChance = pick(w, []float64{0.03, 0.1, 0.3})
	w.kinds = []fault{pick(w, isolations), pick(w, isolations)}
	for len(w.kinds) < 6 {
		w.kinds = append(w.kinds, pick(w, faults))
	}
}

func (w *world) clockRate() float64 {
	if w.badClocks {
		return pick(w, []float64{0.3, 1, 1, 1, 1, 2, 3})
	}
	return pick(w, []float64{1, 1.05, 1.099})
}

// randomFault mostly strikes a node that has a part in a host.
func (w *world) randomFault() {
	if w.now >= faultsFor {
		return
	}
	w.after(w.upTo(w.every), w.randomFault)
	n := pick(w, w.nodes)
	if c := pick(w, w.hosts).in(w.head()); w.chance(0.7) {
		n = w.named(pick(w, []claim.Holder{c.Holder, c.Executor()}).Node)
	}
	w.injectFault(n)
}

// shuffle keeps hosts on the move.
func (w *world) shuffle() {
	if w.now < faultsFor {
		w.after(w.upTo(4*time.Second), w.shuffle)
		move(pick(w, w.nodes))
	}
}

// faultAtStep strikes a node just as a claim takes a step that concerns it, which chance alone would seldom do.
func (w *world) faultAtStep(was, c *claim.Claim) {
	stepped := c.Transition != was.Transition || c.Attempt != was.Attempt || c.Holder != was.Holder
	if w.now < faultsFor && stepped && w.chance(w.stepFaultChance) {
		n := w.named(pick(w, []claim.Holder{was.Holder, c.Executor()}).Node)
		// Replication takes time, so a fault that comes at once gets there first.
		w.after(pick(w, []time.Duration{0, 0, w.upTo(4 * w.usual)}), func() { w.injectFault(n) })
	}
}

func (w *world) injectFault(n *node) {
	if w.now >= faultsFor {
		return
	}
	kind, span := pick(w, w.kinds), min(pick(w, []time.Duration{0, 5 * time.Second})+w.upTo(7*time.Second), faultsFor-w.now)
	w.note("fault: %s, at %s, for %s", kind.name, n.name, span)
	w.tally[kind.name]++
	if w.badClocks && w.chance(0.5) {
		// A clock that all but stops makes a lease outlast the fault.
		n.setRate(0.1)
		w.after(span, func() { n.setRate(1) })
	}
	kind.cause(n, span)
}

// isolations leave a node running on what it last heard.
var isolations = []fault{
	{"partitions", func(n *node, span time.Duration) { n.cut(span, true, true) }},
	{"one-way partitions", func(n *node, span time.Duration) { in := n.chance(0.5); n.cut(span, in, !in) }},
	{"lagging logs", func(n *node, span time.Duration) { n.lagging = n.now + span }},
}

var faults = append([]fault{
	{"crashes", func(n *node, span time.Duration) { n.crash(); n.after(span/4, n.start) }},
	{"reboots", func(n *node, span time.Duration) { n.reboot(); n.after(span, n.start) }},
	{"lost disks", func(n *node, span time.Duration) { n.reboot(); clear(n.disk); n.after(span, n.start) }},
	{"shutdowns", shutDown},
	{"pauses", pause},
	{"leader changes", func(n *node, _ time.Duration) { n.depose() }},
	{"lost quorums", func(n *node, span time.Duration) { n.nodes[0].cut(span, true, true); n.nodes[1].cut(span, true, true) }},
	{"store outages", func(n *node, span time.Duration) { n.buckets[n.region].down = n.now + span }},
	{"cut stores", func(n *node, span time.Duration) { n.storeCut = n.now + span }},
	{"slow stores", func(n *node, span time.Duration) { n.storeSlow = n.now + span }},
	{"corrupt epochs", corruptEpochs},
	{"clock changes", func(n *node, _ time.Duration) { n.setRate(n.clockRate()) }},
	{"app crashes", crashApp},
	{"cancelled moves", cancelMove},
	{"drains", drain},
	{"host fences", fenceHost},
	{"node fences", fenceNode},
}, isolations...)

func (n *node) cut(span time.Duration, in, out bool) {
	for _, other := range n.nodes {
		if in && other != n {
			n.deafTo[other.number()] = n.now + span
		}
		if out && other != n {
			other.deafTo[n.number()] = n.now + span
		}
	}
}

func pause(n *node, span time.Duration) {
	if d := n.running; d.up() {
		d.paused = true
		n.after(span, d.thaw)
	}
}

func shutDown(n *node, span time.Duration) {
	d := n.running
	if !d.up() || d.lease == nil {
		return
	}
	d.enter(func() {
		d.spawn(always, func(t *task) {
			t.retire()
			n.after(0, func() {
				if n.running == d && !d.dead {
					n.crash()
					n.after(span, n.start)
				}
			})
		})
	})
}

// corruptEpochs damages the store's copy of each host on a node. The node
// learns of that from compaction, or else from the comparison after a reboot.
func corruptEpochs(n *node, span time.Duration) {
	for _, h := range n.hosts {
		if c := h.in(n.head()); c.Holder.Node == n.name && c.Source.Epoch > 0 {
			n.buckets[c.Region].epoch(h, c.Source.Epoch).corruptUntil = n.now + span
			n.running.damaged[h] = c.Source.Epoch
		}
	}
	if n.chance(0.5) {
		n.reboot()
		n.after(span/8, n.start)
	}
}

func crashApp(n *node, _ time.Duration) {
	d := n.running
	d.enter(func() {
		if r := d.actorOf(pick(n.world, n.hosts)).run; r != nil && r.appRuns && r.started && !r.cancelled {
			r.appRuns = false
			r.failed(errCrashed)
		}
	})
}

// operate gives a command through any control node, whatever comes of it.
func (w *world) operate(cmd state.Command) {
	d := pick(w, w.nodes[:3]).running
	d.enter(func() { d.spawn(always, func(t *task) { _ = t.propose(cmd) }) })
}

// repeatWhile repeats a command for as long as it is called for.
func (w *world) repeatWhile(needed func() bool, cmd state.Command) {
	if needed() {
		w.operate(cmd)
	}
	w.after(2*time.Second, func() {
		if needed() || w.now >= faultsFor {
			w.repeatWhile(needed, cmd)
		}
	})
}

func move(n *node) {
	h, to := pick(n.world, n.hosts), pick(n.world, n.nodes)
	for _, candidate := range n.hosts {
		if candidate.in(n.head()).Holder.Node == n.name {
			h = candidate
		}
	}
	begin := state.BeginMove{Host: h.ref, ID: n.id(), Node: to.name}
	if n.chance(0.2) {
		begin.Node, begin.Region = "", to.region
	}
	n.operate(begin)
}

func cancelMove(n *node, _ time.Duration) {
	move(n)
	n.after(n.upTo(20*n.usual+n.startTime), func() {
		for c := range n.head().InTransition() {
			if moving, ok := c.Transition.(claim.Moving); ok {
				n.operate(state.AbandonMove{Host: state.RefOf(c), ID: moving.ID, Why: "cancelled"})
			}
		}
	})
}

func drain(n *node, span time.Duration) {
	n.operate(state.SetDraining{Node: n.name, Draining: true})
	n.after(span, n.undrain)
}

func (n *node) undrain() {
	n.repeatWhile(func() bool { member, _ := n.head().Node(n.name); return member.Draining }, state.SetDraining{Node: n.name})
}

var maintenance = claim.Fence{Generation: 1, Owner: "operator"}

func fenceHost(n *node, span time.Duration) {
	h := pick(n.world, n.hosts)
	n.operate(state.RaiseFence{Host: h.ref, Fence: maintenance})
	n.after(span/2, func() { n.lift(h) })
}

func (w *world) lift(h *host) {
	w.repeatWhile(func() bool { return h.in(w.head()).Fence.Raised() }, state.LiftFence{Host: h.ref, Fence: maintenance})
}

func fenceNode(n *node, _ time.Duration) {
	member, _ := n.head().Node(n.name)
	n.operate(state.FenceNode{Node: member.Holder(), Reason: state.ByOperator})
}

// heal ends every fault, except that one worker may be lost for good.
func (w *world) heal() {
	w.note("the faults end")
	w.lost, w.late, w.repeated = 0, 0, 0
	for _, n := range w.nodes {
		n.setRate(1)
		n.undrain()
	}
	for _, h := range w.hosts {
		w.lift(h)
	}
	if w.chance(0.3) {
		w.gone = w.named("east3")
		w.gone.crash()
	}
}
