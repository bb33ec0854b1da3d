package simulation

import (
	"time"

	"torpor/internal/core/lifecycle"
)

// actor mirrors a host's actor in actors/host, with its admission queue.
type actor struct {
	*daemon
	host    *host
	resumed bool
	life    lifecycle.Host
	mail    []func()
	askers  map[lifecycle.AskID]*asker
	timers  int
	turn    lifecycle.Turn
	run     *run

	admission lifecycle.Mode
	waiting   []*ticket
	inFlight  int
	lastUsed  time.Duration
}

type asker struct {
	work   func(*run) error
	answer *lifecycle.Answer
}

func (d *daemon) actorOf(h *host) *actor {
	if d.actors[h] == nil {
		d.actors[h] = &actor{daemon: d, host: h, askers: map[lifecycle.AskID]*asker{}}
	}
	return d.actors[h]
}

func (d *daemon) plan(h *host) lifecycle.Plan {
	plan := d.state().Plan(d.claim(h), d.lease.holder)
	switch {
	case d.lease.ended:
		return lifecycle.Plan{Holder: plan.Holder, Build: plan.Build, Denial: lifecycle.Elsewhere}
	case d.closing && plan.Denial == "":
		plan.Denial = lifecycle.ShuttingDown
	}
	return plan
}

func (d *daemon) notice() {
	if d.lease == nil {
		return
	}
	for _, h := range d.hosts {
		a, plan := d.actorOf(h), d.plan(h)
		replanned := a.resumed && plan != a.life.Plan()
		alwaysOn := plan.KeepsAwake()
		if replanned || alwaysOn && !a.resumed {
			a.post(func() {})
		}
	}
}

// survey finishes the stops that an earlier daemon left, and gives up the copies of hosts that have gone.
func (d *daemon) survey() {
	for _, h := range d.hosts {
		c, f, a := d.claim(h), d.folderOf(h), d.actorOf(h)
		switch mine := c.Holder.Node == d.name || c.Executor().Node == d.name; {
		case mine && f.proof == "":
			a.post(func() {})
		case !mine && (f.proof == "" || f.position.Epoch > 0):
			a.tell(ordered, &asker{work: func(r *run) error { return r.giveUp(c.Attempt) }})
		}
	}
}

// post keeps messages in order, though the actor may be slow to take them.
func (a *actor) post(handle func()) {
	a.mail = append(a.mail, handle)
	if len(a.mail) == 1 {
		a.soon(a.latency()/4, a.receive)
	}
}

func (a *actor) receive() {
	for ; len(a.mail) > 0; a.mail = a.mail[1:] {
		switch plan := a.plan(a.host); {
		case !a.resumed:
			a.resumed, a.run = true, nil
			a.advance(lifecycle.Resume(a.host.ref.Name, a.host.ref.Incarnation, lifecycle.Record{Proof: a.folderOf(a.host).proof}, plan, a.time()))
		case plan != a.life.Plan():
			a.feed(lifecycle.Replanned{Plan: plan})
		}
		a.mail[0]()
	}
	if a.life.CanRetire() && len(a.waiting) == 0 {
		a.resumed, a.admission = false, lifecycle.Hold
		a.timers++
	}
}

func (a *actor) time() time.Time { return time.Unix(0, 0).Add(a.clock()) }

func (a *actor) feed(event lifecycle.Event) { a.advance(a.life.Step(event, a.time())) }

func (a *actor) report(event lifecycle.Event) { a.post(func() { a.feed(event) }) }

func (a *actor) advance(life lifecycle.Host, effects []lifecycle.Effect) {
	if life.Phase() != a.life.Phase() {
		a.note("%s is %s on %s", a.host.ref.Name, life.Phase(), a.name)
	}
	a.life = life
	var followUp lifecycle.Event
	for _, effect := range effects {
		switch effect := effect.(type) {
		case lifecycle.Admission:
			a.setAdmission(effect.Mode)
		case lifecycle.Launch:
			a.begin(effect.Turn, (*run).wake, func(of lifecycle.Of, err error) {
				if a.run.cancelled {
					return
				}
				if err == nil {
					a.report(lifecycle.Ready{Of: of})
				} else {
					a.run.failed(err)
				}
			})
		case lifecycle.Work:
			a.begin(effect.Turn, a.askers[effect.Task].work, func(of lifecycle.Of, err error) { a.report(lifecycle.Worked{Of: of, Err: err}) })
		case lifecycle.Freeze:
			a.run.paused = true
		case lifecycle.Hibernate:
			a.tally["hibernations"]++
			a.soon(a.latency(), func() { a.report(lifecycle.HibernationDone{Of: lifecycle.Of(effect.Turn), Number: effect.Number}) })
		case lifecycle.Thaw:
			a.run.paused = false
		case lifecycle.Halt:
			a.halt(effect.Turn)
		case lifecycle.SetTimer:
			a.setTimer(effect)
		case lifecycle.HoldIfIdle:
			followUp = a.holdIfQuiet(effect)
		case lifecycle.Answer:
			a.askers[effect.ID].answer = &effect
			delete(a.askers, effect.ID)
		}
	}
	if followUp != nil {
		a.feed(followUp)
	}
}

func (a *actor) setTimer(timer lifecycle.SetTimer) {
	a.timers++
	number := a.timers
	a.soon(timer.After, func() {
		if number != a.timers {
			return
		}
		a.post(func() {
			if number == a.timers {
				a.feed(lifecycle.Timer{Of: lifecycle.Of(timer.Turn), Quiet: a.now - a.lastUsed})
			}
		})
	})
}

func (a *actor) holdIfQuiet(hold lifecycle.HoldIfIdle) lifecycle.Event {
	if a.inFlight > 0 || a.now-a.lastUsed < hold.For {
		return lifecycle.StillActive{Of: lifecycle.Of(hold.Turn), Remaining: hold.For}
	}
	a.admission = lifecycle.Hold
	if _, stops := hold.Then.(lifecycle.WentQuiet); stops {
		a.tally["idle stops"]++
	}
	return hold.Then
}

func (a *actor) tell(asked lifecycle.Asked, by *asker) lifecycle.AskID {
	a.serial++
	asked.ID = lifecycle.AskID(a.serial)
	a.post(func() {
		a.askers[asked.ID] = by
		a.feed(asked)
	})
	return asked.ID
}

func (t *task) ask(h *host, asked lifecycle.Asked, work func(*run) error) lifecycle.Answer {
	a, by := t.actorOf(h), &asker{work: work}
	id := a.tell(asked, by)
	if err := t.await(3*callTimeout, func() bool { return by.answer != nil }); err != nil {
		a.report(lifecycle.Withdrawn{ID: id, Why: err})
		return lifecycle.Answer{Err: err}
	}
	return *by.answer
}
