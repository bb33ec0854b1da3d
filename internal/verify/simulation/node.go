package simulation

import (
	"slices"
	"time"

	"torpor/internal/core/state"
)

// node is a machine.
type node struct {
	*world
	name, region string
	votes        bool
	// Its clock showed clockWas at clockSet, and has run at rate since.
	rate               float64
	clockWas, clockSet time.Duration
	boot               int
	disk               map[*host]*folder
	calls              uint64
	// running is the latest daemon, which may be dead.
	running *daemon

	// Each fault lasts until the given time. deafTo goes by the sender's number.
	deafTo                       [5]time.Duration
	lagging, storeCut, storeSlow time.Duration
}

// daemon is one run of "torpor serve".
type daemon struct {
	*node
	dead, paused bool
	missed       []func()
	tasks        []*task

	applied   uint64
	openCalls []uint64
	// term counts the times that it has begun or ceased to lead, as far as it knows.
	term     int
	nextTick *tick

	// lease is nil until the daemon has enrolled.
	lease            *nodeLease
	closing, retired bool
	// storeFailing is when its store calls began to fail, or zero.
	storeFailing time.Duration
	actors       map[*host]*actor
	// damaged is the epoch of each host that compaction has found damaged.
	damaged map[*host]uint64
}

func (n *node) number() int { return slices.Index(n.nodes, n) }

func (w *world) named(name string) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == name })]
}

func (n *node) clock() time.Duration {
	return time.Hour + n.clockWas + time.Duration(float64(n.now-n.clockSet)*n.rate)
}

func (n *node) setRate(rate float64) {
	n.clockWas, n.clockSet, n.rate = n.clock()-time.Hour, n.now, rate
}

func (n *node) start() {
	if n.running != nil && !n.running.dead || n == n.gone {
		return
	}
	n.note("%s starts", n.name)
	d := &daemon{node: n, actors: map[*host]*actor{}, damaged: map[*host]uint64{}}
	n.running = d
	d.soon(0, func() { d.spawn(always, (*task).runMember) })
}

// crash ends the daemon and its apps. What it has sent still arrives.
func (n *node) crash() {
	d := n.running
	d.dead = true
	for _, t := range d.tasks {
		t.stop()
	}
	d.tasks = nil
}

// reboot loses what the apps of unclean stops wrote last.
func (n *node) reboot() {
	n.crash()
	n.boot++
	for _, h := range n.hosts {
		for f := n.folderOf(h); f.proof == "" && f.data != nil && n.chance(0.7); {
			f.data = f.data.before
		}
	}
}

func (d *daemon) thaw() {
	missed := d.missed
	d.paused, d.missed = false, nil
	// Timers and sockets are all due at once, and the scheduler takes them in any order.
	for _, do := range missed {
		d.soon(d.upTo(time.Millisecond), do)
	}
}

func (d *daemon) up() bool { return !d.dead && !d.paused }

// state is the replicated state as this daemon has applied it.
func (d *daemon) state() *state.State { return d.log[d.applied] }
