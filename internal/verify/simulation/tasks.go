package simulation

import (
	"container/heap"
	"errors"
	"iter"
	"slices"
	"time"
)

type event struct {
	at     time.Duration
	serial uint64
	do     func()
}

// eventQueue is a heap of what is to come. Events of one instant keep their order.
type eventQueue []*event

func (a eventQueue) Len() int      { return len(a) }
func (a eventQueue) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a eventQueue) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}
func (a *eventQueue) Push(e any) { *a = append(*a, e.(*event)) }
func (a *eventQueue) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
func (a *eventQueue) take() *event { return heap.Pop(a).(*event) }

func (w *world) after(span time.Duration, do func()) {
	w.serial++
	heap.Push(&w.eventQueue, &event{at: w.now + span, serial: w.serial, do: do})
}

// soon is after for something that happens inside a daemon.
func (d *daemon) soon(span time.Duration, do func()) { d.after(span, func() { d.enter(do) }) }

// enter does something in a daemon, and then runs each task that can go on.
func (d *daemon) enter(do func()) {
	if d.dead {
		return
	}
	if d.paused {
		d.missed = append(d.missed, do)
		return
	}
	do()
	for again := true; again; {
		again = false
		for i := 0; i < len(d.tasks); i++ {
			if t := d.tasks[i]; t.ready() || t.expired || !t.wanted() {
				again = true
				if _, alive := t.resume(); !alive {
					d.tasks = slices.Delete(d.tasks, i, i+1)
					i--
				}
			}
		}
	}
}

// task stands for a goroutine. It is a coroutine, so that the model reads like
// the code that it mirrors, and still only one thing happens at a time.
type task struct {
	*daemon
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()

	ready   func() bool
	expired bool
	waits   int
	// wanted stands for the context.
	wanted func() bool
}

var (
	errKilled = errors.New("the daemon has died")
	errGaveUp = errors.New("the wait was given up")
)

const forever = time.Duration(0)

func always() bool { return true }
func never() bool  { return false }

func (d *daemon) spawn(wanted func() bool, work func(*task)) {
	t := &task{daemon: d, ready: always, wanted: wanted}
	t.resume, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if d.dead {
				_ = recover() // it is errKilled
			}
		}()
		t.yield = yield
		work(t)
	})
	d.tasks = append(d.tasks, t)
}

// await returns nil once ready is true.
func (t *task) await(limit time.Duration, ready func() bool) error {
	if t.wanted() && !ready() {
		t.waits++
		t.ready, t.expired = ready, false
		if wait := t.waits; limit != forever {
			t.after(limit, func() {
				if t.waits == wait {
					t.enter(func() { t.expired = t.expired || t.waits == wait })
				}
			})
		}
		if !t.yield(struct{}{}) {
			panic(errKilled)
		}
		t.waits++
	}
	if !ready() {
		return errGaveUp
	}
	return nil
}

// sleep waits for a span on the node's own clock, and reports whether the task is still wanted.
func (t *task) sleep(span time.Duration) bool {
	_ = t.await(time.Duration(float64(span)/t.rate)+1, never) // it can only run out
	return t.wanted()
}

// while narrows the task's context until the returned function is called.
func (t *task) while(condition func() bool) (restore func()) {
	outer := t.wanted
	t.wanted = func() bool { return outer() && condition() }
	return func() { t.wanted = outer }
}
