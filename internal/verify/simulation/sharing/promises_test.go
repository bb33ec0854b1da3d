//go:build !race

package sharing

import (
	"errors"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/storage/history"
)

// model is what the store ought to contain.
type model struct {
	reader *history.History
	// points has every round that was ever sent, and acknowledged those that clients were told of, in order.
	points       map[claim.Position]savedPoint
	acknowledged []claim.Position
	origins      map[uint64]origin
	// unchecked is set by whatever can damage the newest point.
	unchecked bool
}

type savedPoint struct {
	files files
	time  time.Time
}

// origin is where an epoch's data came from.
type origin struct {
	from     claim.Position
	restored bool
}

func newModel(reader *history.History) model {
	return model{reader: reader, points: map[claim.Position]savedPoint{}, origins: map[uint64]origin{}}
}

func (w *world) acknowledge(at claim.Position) {
	if source := w.claim().Source; at.Epoch != source.Epoch {
		w.fail("two writers: %s is acknowledged, and the source is %s", at, source)
	}
	w.acknowledged = append(w.acknowledged, at)
	w.tally["acknowledged writes"]++
}

// floor returns the point that the source epoch has reached at least.
func (w *world) floor() claim.Position {
	source := w.claim().Source
	if last := len(w.acknowledged) - 1; last >= 0 && w.acknowledged[last].Epoch == source.Epoch {
		return w.acknowledged[last]
	}
	return source
}

func (w *world) checkSuccession(epoch uint64) {
	w.unchecked = true
	switch began, floor := w.origins[epoch], w.floor(); {
	case began.restored:
		w.tally["restores"]++
	case began.from.Epoch != floor.Epoch || began.from.Round < floor.Round:
		w.fail("lost write: epoch %d starts from %s, and %s was acknowledged", epoch, began.from, floor)
	}
}

// verify reads all of a point that was just found, and compares it with what was sent.
func (w *world) verify(point *history.Point, err error) error {
	if err != nil {
		return err
	}
	want := w.points[point.Position].files
	for path, content := range want {
		if !hasFile(point, path, content) {
			return fmt.Errorf("%s differs", path)
		}
	}
	if len(slices.Collect(point.Entries())) != len(want) {
		return errors.New("it has other files too")
	}
	return point.Check(w.ctx)
}

func (w *world) check() {
	if w.unchecked && w.floor().Epoch > 0 {
		if err := w.verify(w.reader.Newest(w.ctx, w.floor())); err != nil {
			w.fail("lost data: the newest point, at or after %s: %w", w.floor(), err)
		}
	}
	w.unchecked = false
	if w.step%250 == 0 {
		w.checkRetained()
	}
}

func (w *world) checkRetained() {
	for _, at := range w.acknowledged {
		if w.now.Sub(w.points[at].time) >= w.retention {
			continue
		}
		if err := w.verify(w.reader.Load(w.ctx, at)); err != nil {
			w.fail("lost data: the retained point %s: %w", at, err)
		}
	}
}

// checkProgress requires that the host takes a write, and that all older points then expire.
func (w *world) checkProgress() {
	run := func(start func(*node)) {
		n := w.nodeOf(w.claim().Executor())
		n.seen = len(w.log) - 1
		start(n)
		synctest.Wait()
		w.drain()
	}
	w.commit(w.claim().AbandonMove(w.claim().TransitionFence().Owner, "cancelled"))
	before := len(w.acknowledged)
	for range 3 {
		run((*node).work)
	}
	if len(w.acknowledged) == before {
		w.fail("no progress: the host takes no write")
	}
	w.now = w.now.Add(w.retention + time.Hour)
	run((*node).startTidy)
	w.check()
	if left, err := w.reader.Points(w.ctx, w.claim().Source.Epoch); err != nil || len(left) != 1 {
		w.fail("no progress: the points %v are left (%v)", left, err)
	}
}
