package simulation

import (
	"errors"
	"time"
)

var errNoAnswer = errors.New("no answer")

// callTimeout stands for the timeouts of calls and of their connections.
const callTimeout = 5 * time.Second

// latency is how long a message takes. A few take longer than anyone waits.
func (w *world) latency() time.Duration {
	if w.chance(w.late) {
		return w.belated(pick(w, []time.Duration{time.Second, 4 * time.Second, 20 * time.Second}))
	}
	return w.upTo(w.usual)
}

func (w *world) belated(limit time.Duration) time.Duration {
	span := w.upTo(limit)
	w.calmAt = max(w.calmAt, w.now+span)
	return span
}

func (n *node) reaches(to *node) bool { return to.deafTo[n.number()] <= n.now }

// send reports whether a message is on its way. One that meets a partition is
// lost, or else waits in its connection for the end of it.
func (d *daemon) send(to *daemon, deliver func()) bool {
	switch {
	case to == d:
		d.soon(0, deliver)
	case to.dead || d.chance(d.lost):
		return false
	case !d.reaches(to.node):
		if d.chance(0.3) {
			to.soon(to.deafTo[d.number()]-d.now+d.latency(), deliver)
		}
	default:
		to.soon(d.latency(), deliver)
		if d.chance(d.repeated) {
			to.soon(d.latency(), deliver)
		}
	}
	return true
}

// call has a node serve a question. A caller who gives up says so, in a message like any other.
func call[A any](t *task, at *node, limit time.Duration, serve func(*task) (A, error)) (answer A, err error) {
	to, answered, abandoned := at.running, false, false
	err = errNoAnswer
	reset := func() { t.soon(t.upTo(time.Second/4), func() { answered = true }) }
	sent := t.send(to, func() {
		to.spawn(func() bool { return !abandoned }, func(server *task) {
			got, failure := serve(server)
			if !to.send(t.daemon, func() {
				if !answered {
					answer, err, answered = got, failure, true
				}
			}) {
				reset()
			}
		})
	})
	if !sent {
		reset()
	}
	if t.await(limit, func() bool { return answered }) != nil {
		answered = true
		t.send(to, func() { abandoned = true })
	}
	return answer, err
}

// order is a call in which the server first waits a little for the caller's place in the log.
func (t *task) order(at *node, serve func(*task) error) error {
	index := t.applied
	_, err := call(t, at, callTimeout, func(server *task) (struct{}, error) {
		if server.lease == nil {
			return struct{}{}, errNoAnswer
		}
		_ = server.reach(index, 2*time.Second) // whoever needs more checks for itself
		return struct{}{}, serve(server)
	})
	return err
}
