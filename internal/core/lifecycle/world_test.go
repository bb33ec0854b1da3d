package lifecycle

import (
	"time"

	"pgregory.net/rapid"

	"torpor/internal/core/claim"
)

// world stands in for the actor, admission and the processes. It judges each
// effect by its own account of them, never by the host's.
type world struct {
	t    *rapid.T
	host Host
	now  time.Time
	plan Plan

	admission Mode
	waiting   int
	wake      worldWake
	halts     []Turn
	timer     *SetTimer
	asks      map[AskID]worldAsk
	lastAsk   AskID
	// inbox holds reports on their way, and history those that may come again.
	inbox   []Event
	history []Event
	// steady is set once the world has stopped misbehaving.
	steady bool
}

type worldWake struct {
	turn  Turn
	build string
	// unproven lasts from the launch until its proof has been delivered.
	unproven bool
	// reported and passed tell of the start. A halted wake reports nothing more.
	reported, passed, dead, halted, frozen bool
	// task is the ask whose work takes this turn, and succeeded how that ended.
	task      AskID
	succeeded bool
}

func (w worldWake) starting() bool { return w.unproven && !w.reported && !w.halted }
func (w worldWake) serving() bool  { return w.passed && !w.dead && !w.halted }

type worldAsk struct {
	Asked
	during       Turn
	inUse, begun bool
}

func (w *world) must(holds bool, format string, args ...any) {
	w.t.Helper()
	if !holds {
		w.t.Fatalf(format, args...)
	}
}

func (w *world) post(ev Event) { w.inbox = append(w.inbox, ev) }

func (w *world) feed(ev Event) {
	if _, signal := ev.(RequestsWaiting); signal && w.waiting == 0 {
		return
	}
	if halted, ok := ev.(Halted); ok && halted.Proof != "" && halted.turn() == w.wake.turn {
		w.wake.unproven = false
	}
	var effects []Effect
	w.host, effects = w.host.Step(ev, w.now)
	w.t.Logf("%T%+[1]v -> %s", ev, transcript(effects))
	if !w.steady && len(effects) > 0 && rapid.IntRange(0, 19).Draw(w.t, "luck") == 11 {
		w.performAll(effects[:rapid.IntRange(0, len(effects)-1).Draw(w.t, "effects before the panic")])
		w.restart()
		return
	}
	w.performAll(effects)
}

// restart does what the actor does after a panic.
func (w *world) restart() {
	for id := range w.asks {
		if !w.host.Waits(id) {
			delete(w.asks, id)
		}
	}
	w.feed(Restarted{Alive: w.wake.serving()})
	w.post(RequestsWaiting{})
}

func (w *world) performAll(effects []Effect) {
	var followUp Event
	for _, effect := range effects {
		if ev := w.perform(effect); ev != nil {
			followUp = ev
		}
	}
	if followUp != nil {
		w.history = append(w.history, followUp)
		w.feed(followUp)
	}
}

func (w *world) perform(effect Effect) Event {
	switch e := effect.(type) {
	case Admission:
		w.must(e.Mode != Admit || w.wake.passed && !w.wake.halted, "admission opened on %+v", w.wake)
		w.must(e.Mode != Admit || !w.wake.frozen, "admission opened on a frozen app")
		w.must(e.Mode != Admit || w.plan.Denial == "", "admission opened under the denial %s", w.plan.Denial)
		w.must(e.Mode != Admit || !w.plan.Paused, "admission opened while the data is being changed")
		w.admission = e.Mode
		if e.Mode != Hold {
			w.waiting = 0
		}
	case Work:
		ask, open := w.asks[e.Task]
		w.must(!w.wake.unproven && w.admission != Admit, "a task beside %+v", w.wake)
		w.must(w.plan.Denial == "" || w.plan.Denial == Stopped || w.plan.Denial == Exhausted, "a task under the denial %s", w.plan.Denial)
		w.must(e.Turn > w.wake.turn, "turn %d is used again", e.Turn)
		w.must(open && ask.Goal == Task && !ask.begun, "work for %+v", ask)
		w.must(!ask.IfIdle || !ask.inUse, "a task that was to spare a host in use")
		ask.begun = true
		w.asks[e.Task] = ask
		w.wake = worldWake{turn: e.Turn, build: e.Build.String(), unproven: true, task: e.Task}
	case Launch:
		w.must(!w.plan.Paused, "a launch while the data is being changed")
		w.must(!w.wake.unproven, "a launch beside %+v", w.wake)
		w.must(w.plan.Denial == "" && e.Build == w.plan.Build, "a launch of %s under %+v", e.Build, w.plan)
		w.must(e.Turn > w.wake.turn, "turn %d is used again", e.Turn)
		w.wake = worldWake{turn: e.Turn, build: e.Build.String(), unproven: true}
	case Halt:
		w.must(w.admission != Admit, "a halt with admission open")
		w.must(e.Turn == w.wake.turn || !w.wake.unproven, "a halt of turn %d passes over %+v", e.Turn, w.wake)
		w.wake.halted = true
		w.halts = append(w.halts, e.Turn)
	case SetTimer:
		w.must(e.After > 0, "a timer of %s", e.After)
		w.timer = &e
	case HoldIfIdle:
		if !w.steady && rapid.Bool().Draw(w.t, "active") {
			return StillActive{Of(e.Turn), e.For}
		}
		w.admission = Hold
		return e.Then
	case Hibernate:
		w.must(w.wake.frozen, "a hibernation of %+v", w.wake)
		w.post(HibernationDone{Of: Of(e.Turn), Number: e.Number})
	case Freeze:
		w.must(w.admission == Hold && w.wake.passed && !w.wake.halted, "a freeze of %+v", w.wake)
		w.wake.frozen = true
	case Thaw:
		w.wake.frozen = false
	case Answer:
		w.judge(e)
	default:
		w.t.Fatalf("the world cannot perform %T", effect)
	}
	return nil
}

func (w *world) judge(answer Answer) {
	ask, open := w.asks[answer.ID]
	w.must(open, "ask %d is answered twice, or was never made", answer.ID)
	delete(w.asks, answer.ID)
	if answer.Err != nil || ask.Goal != Prove {
		w.must(answer.Evidence == Evidence{}, "stray evidence in %+v", answer)
	}
	if answer.Err != nil {
		return
	}
	switch ask.Goal {
	case Prove:
		w.must(!w.wake.unproven && answer.Evidence.Proof() != "", "evidence beside %+v", w.wake)
		w.must(ask.Fence.Raised() && ask.Fence == w.plan.Fence, "evidence for %s under %+v", ask.Fence, w.plan)
		w.must(answer.Evidence.Stop() == claim.Stop{By: holder, Fence: ask.Fence}, "evidence names %+v", answer.Evidence.Stop())
		w.must(w.admission == Refuse, "evidence before admission is closed")
	case Task:
		w.must(w.wake.task == ask.ID && w.wake.succeeded && !w.wake.unproven, "task %d is called done after %+v", ask.ID, w.wake)
	case Finish:
		w.must(!w.wake.unproven || w.wake.task == 0 && !w.wake.halted, "finished beside %+v", w.wake)
	case Hibernation:
		w.must(w.wake.frozen || !w.wake.unproven, "hibernated beside %+v", w.wake)
	case Sleep:
		w.must(!w.wake.unproven, "asleep beside %+v", w.wake)
	case Wake, Restart, Swap:
		w.must(w.admission == Admit, "awake with admission closed")
		w.must(ask.Goal != Restart || w.wake.turn > ask.during, "a restart is answered by the wake it found")
		w.must(ask.Goal != Swap || w.wake.build == ask.Build.String(), "a swap to %s is answered by %s", ask.Build, w.wake.build)
	}
}

// check holds between any two events.
func (w *world) check() {
	w.must(w.plan.Denial == "" || w.admission == Refuse, "requests are not refused under the denial %s", w.plan.Denial)
	allowed := w.plan.Denial == "" || (w.plan.Denial == Stopped || w.plan.Denial == Exhausted) && w.wake.task != 0
	w.must(allowed || !w.wake.unproven || w.wake.halted, "%+v runs on under the denial %s", w.wake, w.plan.Denial)
	w.must(!w.wake.unproven || w.wake.halted || w.wake.task == 0 || w.host.Waits(w.wake.task), "%+v goes on for nobody", w.wake)
	w.must((w.admission == Admit) == (w.host.Status().State == string(Awake)), "admission is %d in the phase %s", w.admission, w.host.Phase())
	w.must(!w.wake.unproven || w.host.Status().Uncertain && !w.host.CanRetire(), "%+v is taken for over", w.wake)
	for id := range w.asks {
		w.must(w.host.Waits(id) && !w.host.CanRetire(), "ask %d is forgotten", id)
	}
}

func (w *world) endStart(failure Reason) {
	if w.wake.task != 0 {
		worked := Worked{Of: Of(w.wake.turn)}
		w.wake.reported, w.wake.succeeded = true, failure == ""
		if !w.wake.succeeded {
			worked.Err = Failure{Reason: failure}
		}
		w.post(worked)
		return
	}
	w.wake.reported, w.wake.passed = true, failure == ""
	if w.wake.passed {
		w.post(Ready{Of(w.wake.turn)})
	} else {
		w.post(failed(Of(w.wake.turn), failure))
	}
}

func (w *world) endHalt(report func(Of) Halted) {
	w.post(report(Of(w.halts[0])))
	w.halts = w.halts[1:]
}

func (w *world) ring(busy bool, quiet time.Duration) {
	due := Timer{Of: Of(w.timer.Turn), Busy: busy, Quiet: quiet}
	w.now, w.timer = w.now.Add(w.timer.After), nil
	w.history = append(w.history, due)
	w.feed(due)
}

func (w *world) replan(plan Plan) {
	w.plan = plan
	w.feed(Replanned{plan})
}
