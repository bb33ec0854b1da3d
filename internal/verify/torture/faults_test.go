package torture

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"torpor/internal/serve/wire"
)

// nemesis causes the faults. Only the test's own goroutine runs it.
type nemesis struct {
	*cluster
	rng    *rand.Rand
	rounds int
	// Faults are dealt from decks, so that each has its turn.
	losses, upsets []fault
	// heals ends the faults that are on, and struck names the nodes whose processes are down or stopped.
	heals  []func()
	struck []*node
	// counted has the ids of the nodes' losses whose hosts are in the tally.
	counted []uint64
}

type fault struct {
	name  string
	cause func(n *nemesis, holder *node)
}

// losses take a host's holder away, and last until another node serves the host.
var losses = []fault{
	{"kill -9 of a holder", (*nemesis).kill},
	{"SIGSTOP of a holder", func(n *nemesis, holder *node) { n.freeze(holder, false) }},
	{"SIGSTOP of a holder and its apps", func(n *nemesis, holder *node) { n.freeze(holder, true) }},
	{"partition of a holder", (*nemesis).isolate},
	{"one-way partition: nothing leaves a holder", func(n *nemesis, holder *node) {
		n.sever(holder, func(other *node) cut { return cut{from: holder, to: other} })
	}},
	{"one-way partition: a holder cannot call", func(n *nemesis, holder *node) {
		n.sever(holder, func(other *node) cut { return cut{from: holder, to: other, dialed: true} })
	}},
	{"store cut off from a holder", func(n *nemesis, holder *node) {
		holder.store.cut.Lock()
		n.heals = append(n.heals, holder.store.cut.Unlock)
	}},
	{"store refusing a holder", func(n *nemesis, holder *node) { n.heals = append(n.heals, switchOn(&holder.store.down)) }},
}

// upsets last a few seconds, whatever comes of them.
var upsets = []fault{
	{"kill -9 of the leader", func(n *nemesis, _ *node) { n.kill(n.leader()) }},
	{"SIGSTOP of the leader", func(n *nemesis, _ *node) { n.freeze(n.leader(), false) }},
	{"partition of the leader", func(n *nemesis, _ *node) { n.isolate(n.leader()) }},
	{"loss of the quorum", func(n *nemesis, _ *node) { n.isolate(n.controls[0]); n.kill(pick(n.rng, n.controls[1:])) }},
	{"kill -9 of an edge or a worker", func(n *nemesis, _ *node) { n.kill(pick(n.rng, n.edges)) }},
	{"shutdown of a holder", (*nemesis).shutDown},
	{"one-way partition: nothing reaches a holder", func(n *nemesis, holder *node) {
		n.sever(holder, func(other *node) cut { return cut{from: other, to: holder} })
	}},
	{"one-way partition: a holder cannot be called", func(n *nemesis, holder *node) {
		n.sever(holder, func(other *node) cut { return cut{from: other, to: holder, dialed: true} })
	}},
	{"store outage", func(n *nemesis, _ *node) {
		for _, each := range n.nodes {
			n.heals = append(n.heals, switchOn(&each.store.down))
		}
	}},
	{"slow store", func(n *nemesis, _ *node) {
		for _, each := range n.nodes {
			n.heals = append(n.heals, switchOn(&each.store.slow))
		}
	}},
}

// failoverLimit is how long a loss lasts at most. A node that flaps is fenced later, and may not be at all.
const failoverLimit = 25 * time.Second

// round causes a loss, an upset, or both at once, then heals them and requires every host to take a write.
func (n *nemesis) round() {
	defer n.healFaults()
	h, holder := pick(n.rng, n.hosts), (*node)(nil)
	n.require(func() string {
		described, _ := n.describe(h)
		holder = n.named(described.Node)
		if holder == nil {
			return h.name + " has no holder"
		}
		return ""
	})
	kind, span := n.rounds%4, time.Duration(n.rng.Int64N(int64(5*time.Second)))
	n.rounds++
	countTakeover := n.watchStandby(holder.Name)
	if kind != 1 {
		n.deal(&n.losses, losses, holder)
	}
	if kind == 3 {
		rest(n.t.Context(), span)
	}
	if kind%2 == 1 {
		n.deal(&n.upsets, upsets, holder)
		rest(n.t.Context(), time.Second+span)
	} else if n.failsOver(h, holder) {
		n.tally.add(failovers, 1)
		countTakeover()
	}
	n.heal()
	n.awaitWrites()
	n.countTakeovers()
}

// countTakeovers counts by engine the hosts that left a fenced node, from the cluster's own record of each loss that is over.
func (n *nemesis) countTakeovers() {
	list, _ := ask[wire.NodeList](n.cluster, time.Second, http.MethodGet, "/v1/nodes", "") // the next round asks again
	for _, loss := range list.Losses {
		if loss.EndedAt == nil || slices.Contains(n.counted, loss.ID) {
			continue
		}
		page, ok := ask[wire.LossPage](n.cluster, time.Second, http.MethodGet, fmt.Sprint("/v1/node-losses/", loss.ID), "")
		if !ok {
			continue
		}
		n.counted = append(n.counted, loss.ID)
		if len(page.Hosts) != loss.Hosts {
			n.t.Errorf("a loss does not list each of its hosts once: %+v", page)
		}
		for _, lost := range page.Hosts {
			if lost.Outcome == wire.HostMoved {
				n.tally.add(takeovers+": "+n.hostNamed(lost.Name).app.engine.name, 1)
			}
		}
	}
}

func (n *nemesis) deal(deck *[]fault, all []fault, holder *node) {
	if len(*deck) == 0 {
		*deck = slices.Clone(all)
		n.rng.Shuffle(len(all), func(i, j int) { (*deck)[i], (*deck)[j] = (*deck)[j], (*deck)[i] })
	}
	next := (*deck)[0]
	*deck = (*deck)[1:]
	n.t.Logf("%s %s (the holder is %s)", time.Now().Format("15:04:05.000"), next.name, holder.Name)
	n.tally.add(allFaults, 1)
	n.tally.add("faults: "+next.name, 1)
	next.cause(n, holder)
}

// failsOver reports whether the holder was fenced, and the host took a write while the fault was still on.
func (n *nemesis) failsOver(h *host, holder *node) bool {
	var fencedAt time.Duration
	return n.within(failoverLimit, func() bool {
		if fencedAt == 0 && slices.ContainsFunc(n.members(), func(m wire.Member) bool { return m.Name == holder.Name && m.State == "fenced" }) {
			fencedAt = n.now()
		}
		return fencedAt > 0 && h.wroteSince(fencedAt)
	})
}

func (n *nemesis) healFaults() {
	for _, heal := range n.heals {
		heal()
	}
	n.heals, n.struck = nil, nil
}

// heal starts all the nodes that are down before it waits for any, since each may need the others for a quorum.
func (n *nemesis) heal() {
	n.healFaults()
	var started []*node
	for _, each := range n.nodes {
		if !each.Daemon().Running() {
			// A shutdown in the middle of a fault may have to leave a stop for the next start to finish.
			if status := each.Daemon().Wait(); status > 0 && !strings.Contains(each.Daemon().Stderr.String(), "torpor: stop-unproven") {
				n.t.Errorf("%s exited by itself with status %d", each.Name, status)
			}
			each.Launch()
			each.pid.Store(int64(each.Daemon().PID()))
			started = append(started, each)
		}
	}
	for _, each := range started {
		each.AwaitReady()
	}
}

func (n *nemesis) leader() *node {
	for _, member := range n.members() {
		if member.Leader {
			return n.named(member.Name)
		}
	}
	return pick(n.rng, n.controls)
}

// strike reports whether a node's process is still there to be signalled.
func (n *nemesis) strike(victim *node) bool {
	fresh := !slices.Contains(n.struck, victim)
	n.struck = append(n.struck, victim)
	return fresh
}

func (n *nemesis) kill(victim *node) {
	n.strike(victim)
	victim.Kill()
}

// shutDown waits for the exit only once the other faults are over, since a stop needs the store.
func (n *nemesis) shutDown(victim *node) {
	if n.strike(victim) {
		victim.Daemon().Signal(syscall.SIGTERM)
		n.heals = append(n.heals, func() { victim.Daemon().Wait() })
	}
}

func (n *nemesis) freeze(victim *node, withApps bool) {
	if !n.strike(victim) {
		return
	}
	for pids := []int{victim.Daemon().PID()}; len(pids) > 0; pids = pids[1:] {
		// The handle names this very process, even if its pid is used again.
		process, err := os.FindProcess(pids[0])
		if err != nil || process.Signal(syscall.SIGSTOP) != nil {
			continue
		}
		n.heals = append(n.heals, func() {
			_ = process.Signal(syscall.SIGCONT) // it may have been killed since
			_ = process.Release()
		})
		if withApps {
			pids = append(pids, childrenOf(pids[0])...)
		}
	}
}

func childrenOf(parent int) (children []int) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is sound
	for _, path := range statuses {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path))) // the pattern has made it a number
			children = append(children, pid)
		}
	}
	return children
}

func (n *nemesis) sever(victim *node, from func(other *node) cut) {
	for _, other := range n.nodes {
		if other != victim {
			n.heals = append(n.heals, n.net.cut(from(other)))
		}
	}
}

func (n *nemesis) isolate(victim *node) {
	n.sever(victim, func(other *node) cut { return cut{from: victim, to: other} })
	n.sever(victim, func(other *node) cut { return cut{from: other, to: victim} })
}
