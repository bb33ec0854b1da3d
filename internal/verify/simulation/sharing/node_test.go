//go:build !race

package sharing

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"torpor/internal/core/claim"
	"torpor/internal/core/trust"
	"torpor/internal/storage/history"
)

var errRefused = errors.New("the guard refuses")

// node is one enrollment. It mirrors the order of the data manager's steps.
type node struct {
	*world
	self    claim.Holder
	history *history.History
	// seen is how much of the log the node has applied.
	seen int
	// fenced is its marker in the store, which was written at the step fencedAt.
	fenced   bool
	fencedAt int

	working, deleting bool
	// cancelTidy is set while a Tidy runs.
	cancelTidy context.CancelFunc

	// local is the live copy if at is set, and otherwise a standby.
	local files
	at    claim.Position
}

type task struct{ id, stalledUntil int }

type taskKey struct{}

func (w *world) enroll(name string) {
	n := &node{world: w, self: claim.Holder{Node: name, Enrollment: uint64(len(w.nodes) + 1)}, seen: len(w.log) - 1}
	n.history = history.NewRepository(link{w, n}, w.key, w.scratch).History(incarnation)
	w.nodes = append(w.nodes, n)
}

func (n *node) view() claim.Claim { return n.log[n.seen] }

// catchUp applies more of the log. A fenced node is cut off from it.
func (n *node) catchUp() {
	if !n.fenced {
		n.seen = min(n.seen+1+n.rng.IntN(6), len(n.log)-1)
	}
}

func (n *node) newTask() context.Context {
	n.tally["tasks"]++
	return context.WithValue(n.ctx, taskKey{}, &task{id: n.tally["tasks"]})
}

// pause returns when the seed gives the task its turn.
func (n *node) pause(ctx context.Context, name string) {
	c := call{name: name, task: ctx.Value(taskKey{}).(*task), proceed: make(chan struct{})}
	n.mu.Lock()
	n.waiting = append(n.waiting, c)
	n.mu.Unlock()
	<-c.proceed
}

func (n *node) unfenced(ctx context.Context) bool {
	n.pause(ctx, "check the marker")
	return !n.fenced
}

func (n *node) startTidy() {
	began := n.view()
	if n.cancelTidy != nil || began.Holder != n.self || began.Source.Epoch == 0 {
		return
	}
	guard := func(ctx context.Context) error {
		if !trust.MayDelete(began, n.view(), n.self, nil) || !n.unfenced(ctx) {
			n.tally["refusals by the guard"]++
			return errRefused
		}
		return ctx.Err()
	}
	policy := history.Policy{Source: began.Source.Epoch, Retention: n.retention, Now: n.now, Guard: guard}
	ctx, cancel := context.WithCancel(n.newTask())
	n.cancelTidy = cancel
	go func() {
		defer cancel()
		// A deposed holder's Tidy may fail in any way. The checks judge what it leaves.
		_, _ = n.history.Tidy(ctx, policy)
		n.cancelTidy = nil
	}()
}

// work starts what the node's view of the claim asks of it.
func (n *node) work() {
	// A pin waits for a delete on a mutex, and synctest does not take that for blocked.
	if n.working || n.deleting {
		return
	}
	c, do := n.view(), n.write
	move, moving := c.Transition.(claim.Moving)
	_, relocating := c.Transition.(claim.Relocating)
	_, restoring := c.Transition.(claim.Restoring)
	switch {
	case c.Executor() != n.self:
		do = n.refreshStandby
	case relocating, moving && move.Phase == claim.Cutting:
		do = func(ctx context.Context) { n.giveEvidence(ctx, c) }
	case restoring, n.at.Epoch == 0:
		do = n.startEpoch
	}
	n.working = true
	ctx := n.newTask()
	go func() {
		do(ctx)
		n.working = false
	}()
}

// upload sends a round until the store has it.
func (n *node) upload(ctx context.Context, round *history.Round) {
	n.points[round.Position] = savedPoint{maps.Clone(n.local), round.Time}
	err := errTimeout
	for errors.Is(err, errTimeout) {
		err = n.history.Upload(ctx, round, nil)
	}
	if err != nil {
		n.fail("upload %s: %w", round.Position, err)
	}
}

func (n *node) write(ctx context.Context) {
	n.at.Round++
	n.upload(ctx, &history.Round{Position: n.at, Time: n.now, Changes: []history.Change{n.changeAFile()}})
	if !n.unfenced(ctx) {
		return
	}
	n.acknowledge(n.at)
	if n.rng.IntN(8) == 0 {
		n.commit(n.claim().Advance(n.self, n.at))
	}
}

func (n *node) giveEvidence(ctx context.Context, c claim.Claim) {
	stop := claim.Stop{By: n.self, Fence: c.TransitionFence(), Saved: n.at}
	n.at = claim.Position{}
	if n.cancelTidy != nil {
		n.cancelTidy()
	}
	n.pause(ctx, "give evidence")
	if n.commit(n.claim().Flip(stop)) || n.commit(n.claim().HandOver(stop, n.other().self)) {
		n.tally["planned moves"]++
	}
}

// refreshStandby runs with no pin and on a view that may be old, so it may fail.
func (n *node) refreshStandby(ctx context.Context) {
	point, err := n.history.Newest(ctx, n.view().Source)
	if err == nil && n.bringTo(ctx, point) == nil {
		n.tally["standby refreshes"]++
	}
}

// startEpoch is a wake from the store, the landing of a move, or a restore.
func (n *node) startEpoch(ctx context.Context) {
	defer n.history.Pin()()
	n.at = claim.Position{}
	n.pause(ctx, "take an epoch")
	if !n.commit(n.claim().TakeEpoch(n.self, fmt.Sprint("e", n.step))) {
		return
	}
	n.seen = len(n.log) - 1
	c := n.view()
	restore, restoring := c.Transition.(claim.Restoring)
	round := &history.Round{Position: claim.Position{Epoch: c.Attempt, Round: 1}}
	from, err := n.fetch(ctx, c)
	if err == nil && c.Source.Epoch > 0 {
		round.Parent, err = n.history.Parent(ctx, c.Source)
	}
	if err != nil {
		// An old point may have expired, and a late delete may hit a newest point that was just replaced.
		n.commit(n.claim().AbandonRestore(restore.ID, err.Error()))
		return
	}
	n.origins[round.Epoch] = origin{from, restoring}
	round.Time, round.Changes = n.now, n.firstChanges(round.Parent)
	n.upload(ctx, round)
	n.pause(ctx, "commit the epoch")
	commit := func() bool { return n.commitEpoch(c, round.Position) }
	if n.faulty && n.rng.IntN(5) == 0 {
		// The proposal times out, and the pin is released before it is committed.
		n.delay(n, "commit", func() { commit() })
		return
	}
	if !commit() {
		return
	}
	live := history.Live{From: from, Time: n.now}
	for n.history.MarkLive(ctx, round.Epoch, live) != nil {
		n.tally["repeated live records"]++
	}
	n.at = round.Position
	if n.unfenced(ctx) {
		n.acknowledge(n.at)
	}
}

// fetch brings the local copy to the point that a new epoch starts from.
func (n *node) fetch(ctx context.Context, c claim.Claim) (claim.Position, error) {
	if c.Source.Epoch == 0 {
		n.local = files{}
		return claim.Position{}, nil
	}
	find, at := n.history.Newest, c.Source
	if restore, restoring := c.Transition.(claim.Restoring); restoring {
		find, at = n.history.Load, restore.Point
	}
	point, err := find(ctx, at)
	if err != nil {
		return at, err
	}
	return point.Position, n.bringTo(ctx, point)
}

// commitEpoch makes base the source. began is the claim from which the epoch was started.
func (n *node) commitEpoch(began claim.Claim, base claim.Position) bool {
	if move, landing := began.Landing(); landing {
		return n.commit(n.claim().Installed(move.ID, n.self, base)) && n.commit(n.claim().CommitMove(move.ID, n.self, base))
	}
	restore, _ := began.Transition.(claim.Restoring)
	return n.commit(n.claim().CommitEpoch(n.self, base, began.Source.Epoch, restore.ID))
}
