//go:build !race

package sharing

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/history"
)

const (
	incarnation = "life-1"
	region      = "east"
	// faultySteps is the length of a seed, before its faults end.
	faultySteps = 4000
)

// world is one seed's cluster. Only one call goes on at a time, so only waiting needs a lock.
type world struct {
	ctx       context.Context
	rng       *rand.Rand
	key       crypt.Key
	scratch   string
	now       time.Time
	retention time.Duration
	step      int
	faulty    bool
	tally     map[string]int
	failure   error

	objects map[string][]byte
	// log has every version of the claim.
	log []claim.Claim
	// nodes has every enrollment so far. A fenced one runs on for a while.
	nodes []*node
	late  []func()
	// succeeded is set when an epoch becomes the source.
	succeeded bool

	mu      sync.Mutex
	waiting []call

	model
}

// call is a step of a node's task that waits for its turn.
type call struct {
	name    string
	task    *task
	proceed chan struct{}
}

func newWorld(ctx context.Context, seed uint64, scratch string, tally map[string]int) *world {
	w := &world{
		ctx: ctx, rng: rand.New(rand.NewPCG(seed, 0)), key: crypt.NewKey(), scratch: scratch, tally: tally,
		now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), retention: []time.Duration{0, 0, 10 * time.Minute, 3 * time.Hour}[seed%4],
		objects: map[string][]byte{},
	}
	w.model = newModel(history.NewRepository(link{world: w}, w.key, scratch).History(incarnation))
	w.log = []claim.Claim{{Placement: claim.Placement{Region: region}}}
	for _, name := range []string{"n1", "n2", "n3"} {
		w.enroll(name)
	}
	w.log[0].Holder = w.nodes[0].self
	return w
}

func (w *world) fail(format string, args ...any) {
	w.failure = cmp.Or(w.failure, fmt.Errorf("at step %d: "+format, append([]any{w.step}, args...)...))
}

func (w *world) claim() claim.Claim { return w.log[len(w.log)-1] }

// commit appends the result of one of the claim's functions, and reports whether it was accepted.
func (w *world) commit(next claim.Claim, refusal error) bool {
	if refusal != nil {
		return false
	}
	if next.Source.Epoch != w.claim().Source.Epoch {
		w.checkSuccession(next.Source.Epoch)
		w.succeeded = true
	}
	next.Version++
	w.log = append(w.log, next)
	return true
}

// delay keeps a node's write to land at some later step.
func (w *world) delay(from *node, kind string, apply func()) {
	w.late = append(w.late, func() {
		switch {
		case from.fenced:
			w.tally["late "+kind+"s after a takeover"]++
		case w.claim().Executor() != from.self:
			w.tally["late "+kind+"s after a move"]++
		}
		apply()
	})
}

func (w *world) landOne() {
	if len(w.late) > 0 {
		i := w.rng.IntN(len(w.late))
		land := w.late[i]
		w.late = slices.Delete(w.late, i, i+1)
		land()
	}
}

func (w *world) landAll() {
	for len(w.late) > 0 {
		w.landOne()
		w.check()
	}
}

// proceed lets one waiting call go on, and reports whether there was any. Now and then it stalls a task instead.
func (w *world) proceed() bool {
	slices.SortFunc(w.waiting, func(a, b call) int { return cmp.Or(cmp.Compare(a.task.id, b.task.id), cmp.Compare(a.name, b.name)) })
	ready := slices.DeleteFunc(slices.Clone(w.waiting), func(c call) bool { return w.faulty && c.task.stalledUntil > w.step })
	if len(ready) == 0 {
		return false
	}
	chosen := ready[w.rng.IntN(len(ready))]
	if w.faulty && w.rng.IntN(oddsOfStall(chosen.name)) == 0 {
		chosen.task.stalledUntil = w.step + w.rng.IntN(200)
		return true
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(c call) bool { return c.proceed == chosen.proceed })
	close(chosen.proceed)
	synctest.Wait()
	return true
}

// oddsOfStall favours the moments at which another node's work matters most:
// before a new epoch's first round appears, and before a base is sealed.
func oddsOfStall(name string) int {
	if strings.HasPrefix(name, "upload") && (strings.Contains(name, "rounds/0000000000000001") || strings.Contains(name, "bases/")) {
		return 3
	}
	return 200
}

// drain lets every task end.
func (w *world) drain() {
	for w.proceed() {
		w.step++
	}
}

func (w *world) play() error {
	w.faulty = true
	// Rare tidying leaves content in round objects, and frequent tidying races with everything.
	eagerness := w.rng.IntN(3) * 5
	for ; w.step < faultySteps && w.failure == nil; w.step++ {
		running := w.running()
		n := running[w.rng.IntN(len(running))]
		if w.rng.IntN(2) == 0 {
			n = w.nodeOf(w.claim().Executor())
		}
		switch choice := w.rng.IntN(400); {
		case choice < 330:
			w.proceed()
		case choice < 354:
			n.work()
		case choice < 356+eagerness:
			// Any node that takes itself for the holder may tidy.
			for _, n := range running {
				n.startTidy()
			}
		case choice < 382:
			n.catchUp()
		case choice < 393:
			w.lead()
		case choice < 394:
			w.landOne()
		default:
			w.now = w.now.Add(time.Duration(w.rng.IntN(600)) * time.Second)
		}
		synctest.Wait()
		w.check()
		// Late writes do the most harm to an epoch that has not been compacted yet.
		if w.succeeded && w.rng.IntN(3) > 0 {
			w.landAll()
		}
		w.succeeded = false
	}
	w.faulty = false
	w.drain()
	w.landAll()
	w.checkRetained()
	if w.failure == nil {
		w.checkProgress()
	}
	return w.failure
}

// running returns the enrolled nodes, and those that have yet to learn that they are fenced.
func (w *world) running() []*node {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.fenced && w.step > n.fencedAt+300 })
}

func (w *world) nodeOf(holder claim.Holder) *node { return w.nodes[holder.Enrollment-1] }

// other returns an enrolled node that is not the holder.
func (w *world) other() *node {
	others := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.fenced || n.self == w.claim().Holder })
	return others[w.rng.IntN(len(others))]
}

// takeOver fences the holder, whose node then enrolls again.
func (w *world) takeOver() {
	c := w.claim()
	if _, landing := c.Landing(); landing {
		return
	}
	lost, to := w.nodeOf(c.Holder), w.other()
	lost.fenced, lost.fencedAt = true, w.step
	w.commit(c.Interrupt(lost.self).TakeOver(claim.Loss{Of: lost.self, Region: region}, to.self))
	w.enroll(lost.self.Node)
	w.tally["takeovers"]++
}

// deposeAfterDelete often takes the host from a holder whose delete is delayed.
// Otherwise its next Tidy would repeat the delete, and the late one would find nothing.
func (w *world) deposeAfterDelete(n *node) {
	c := w.claim()
	if c.Holder != n.self {
		return
	}
	switch w.rng.IntN(3) {
	case 0:
		w.takeOver()
	case 1:
		if w.commit(c.BeginRelocation(fmt.Sprint("t", w.step))) {
			n.seen = len(w.log) - 1
		}
	}
}

// lead plays the leader and the operator. The claim refuses what does not fit its state.
func (w *world) lead() {
	c, id := w.claim(), fmt.Sprint("t", w.step)
	if move, moving := c.Transition.(claim.Moving); moving && move.Phase == claim.Staging {
		w.commit(c.Cut(move.ID, w.rng.IntN(3) > 0))
		return
	}
	switch w.rng.IntN(28) {
	case 0, 1, 2:
		w.commit(c.BeginMove(id, w.other().self, region))
	case 3:
		w.commit(c.BeginRelocation(id))
	case 4:
		w.commit(c.AbandonMove(c.TransitionFence().Owner, "cancelled"))
	case 5, 6:
		if len(w.acknowledged) > 0 {
			back := w.rng.IntN(min(len(w.acknowledged), 4))
			w.commit(c.BeginRestore(id, w.acknowledged[len(w.acknowledged)-1-back]))
		}
	case 7:
		w.takeOver()
	case 8:
		// The holder loses its copy, so its next wake starts an epoch on the same node.
		if holder := w.nodeOf(c.Holder); !holder.working {
			holder.at = claim.Position{}
		}
	}
}
