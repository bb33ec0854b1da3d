package simulation

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/state"
)

var errNoQuorum = errors.New("no quorum confirmed the change")

// heartbeat is the pause between a leader's messages, and between looks at who leads.
const heartbeat = 250 * time.Millisecond

// head is the state with all that is committed, which only the checks and the operator may read.
func (w *world) head() *state.State { return w.log[len(w.log)-1] }

func (d *daemon) hasQuorum() bool {
	votes := 0
	for _, n := range d.nodes {
		connected := n == d.node || n.reaches(d.node) && d.reaches(n)
		if n.votes && n.running.up() && connected {
			votes++
		}
	}
	return d.votes && d.up() && votes >= 2
}

// elect stands for Raft's elections.
func (w *world) elect() {
	w.after(heartbeat, w.elect)
	switch candidate := pick(w, w.nodes[:3]).running; {
	case w.leader != nil && w.leader.hasQuorum():
		w.leader.replicate()
	case w.leader != nil:
		w.depose()
	case candidate.hasQuorum() && !candidate.closing && w.chance(0.5):
		w.note("%s leads", candidate.name)
		w.tally["elections"]++
		w.leader = candidate
		candidate.enter(func() {
			candidate.apply(uint64(len(w.log) - 1))
			candidate.term++
			term := candidate.term
			candidate.spawn(func() bool { return candidate.term == term }, (*task).lead)
		})
	}
}

// depose leaves the old leader's actors running for a while, beside those of the next.
func (w *world) depose() {
	if old := w.leader; old != nil {
		term := old.term
		w.leader = nil
		old.soon(w.latency()+w.upTo(heartbeat), func() { old.term = max(old.term, term+1) })
	}
}

func (d *daemon) leads() bool { return d.leader == d && d.hasQuorum() }

func (d *daemon) replicate() {
	index := d.applied
	for _, n := range d.nodes {
		if follower := n.running; follower.applied < index {
			d.send(follower, func() {
				if n.lagging <= d.now {
					follower.apply(index)
				}
			})
		}
	}
}

// apply takes a daemon to a place in the log in one step, as a snapshot does.
func (d *daemon) apply(index uint64) {
	if index > d.applied {
		d.applied = index
		d.notice()
	}
}

func (w *world) commit(call state.Call, cmd state.Command) (index uint64, refusal error) {
	index = uint64(len(w.log))
	before := w.head()
	next, _, refusal := before.ApplyOnce(index, time.Unix(0, 0).Add(w.now), call, cmd)
	w.log = append(w.log, next)
	if _, routine := cmd.(state.Renew); !routine {
		w.note("%d: %s proposed %T%+[3]v: %v", index, call.Node, cmd, refusal)
	}
	if refusal == nil {
		w.tally[reflect.TypeOf(cmd).Name()]++
	} else if strings.Contains(refusal.Error(), "malformed") {
		w.fail("%T%+[1]v: %v", cmd, refusal)
	}
	w.checkClaims(before, next)
	w.leader.apply(index)
	w.leader.replicate()
	return index, refusal
}

func (t *task) reach(index uint64, limit time.Duration) error {
	if t.await(limit, func() bool { return t.applied >= index }) != nil {
		return errNoQuorum
	}
	return nil
}

// onLeader asks the leader, again and again while none answers.
func onLeader[A any](t *task, limit time.Duration, serve func(*task) (A, error)) (answer A, err error) {
	for deadline := t.now + limit; t.now < deadline; {
		if t.leader != nil {
			answer, err = call(t, t.leader.node, min(callTimeout, deadline-t.now), func(leader *task) (none A, _ error) {
				if !leader.leads() {
					return none, errNoQuorum
				}
				return serve(leader)
			})
			if err == nil {
				return answer, nil
			}
		}
		if !t.sleep(heartbeat / 2) {
			break
		}
	}
	return answer, errNoQuorum
}

// propose mirrors cluster.Node.Propose.
func (t *task) propose(cmd state.Command) error {
	type verdict struct {
		index   uint64
		refusal error
	}
	t.calls++
	t.openCalls = append(t.openCalls, t.calls)
	asked := state.Call{Node: t.name, Number: t.calls, Floor: t.openCalls[0]}
	defer func() { t.openCalls = slices.DeleteFunc(t.openCalls, func(n uint64) bool { return n == asked.Number }) }()
	outcome, err := onLeader(t, callTimeout, func(*task) (v verdict, _ error) {
		proposer, _ := t.head().Node(t.name)
		if err := t.head().MaySay(proposer, state.Token{}.Grant, cmd); err != nil {
			t.fail("%s proposed %T: %v", t.name, cmd, err)
		}
		v.index, v.refusal = t.commit(asked, cmd)
		return v, nil
	})
	if err == nil {
		err = t.reach(outcome.index, callTimeout)
	}
	if outcome.refusal != nil {
		return outcome.refusal
	}
	return err
}

// sync mirrors cluster.Node.Sync.
func (t *task) sync() error {
	index, err := onLeader(t, callTimeout, func(leader *task) (uint64, error) { return leader.applied, nil })
	if err != nil {
		return err
	}
	return t.reach(index, callTimeout)
}
