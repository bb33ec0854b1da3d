package lifecycle

import (
	"flag"
	"log"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// TestMain sets defaults, which the command line overrides: -rapid.seed=0 explores.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func pick[T any](w *world, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(w.t, label)
}

func (w *world) anyFence() claim.Fence {
	return pick(w, "fence", fence, claim.Fence{Generation: fence.Generation})
}

func (w *world) anyPlan() Plan {
	plan := usual
	plan.Build, plan.Trial = buildid.Start{Build: buildid.Parse(pick(w, "build", "a", "b"))}, pick(w, "trial", false, true)
	plan.Idle = pick(w, "idle", time.Minute, time.Minute, 0)
	plan.Freeze = pick(w, "freeze", 0, time.Second, time.Hour)
	plan.Hibernate = pick(w, "hibernate", 0, 2*time.Second, time.Hour)
	plan.OwnLimits.Processes = pick(w, "limit", 0, 0, 100)
	plan.Paused = pick(w, "paused", false, false, false, true)
	plan.Denial = pick(w, "denial", "", "", "", Fenced, Stopped, Exhausted, Deleting)
	if plan.Denial == Fenced || plan.Denial == Deleting {
		plan.Fence = w.anyFence()
	}
	return plan
}

func (w *world) takeAnyReport() Event {
	i := rapid.IntRange(0, len(w.inbox)-1).Draw(w.t, "report")
	ev := w.inbox[i]
	w.inbox = slices.Delete(w.inbox, i, i+1)
	return ev
}

// move is something that the world may do, when it can.
type move struct {
	weight int
	can    func(*world) bool
	do     func(*world)
}

func always(*world) bool { return true }

var moves = []move{
	{6, func(w *world) bool { return len(w.inbox) > 0 }, func(w *world) {
		ev := w.takeAnyReport()
		w.history = append(w.history, ev)
		w.feed(ev)
	}},
	{4, func(w *world) bool { return w.wake.starting() }, func(w *world) {
		w.endStart(pick(w, "failure", "", "", "", Exited, StartTimeout, TooManyAwake))
	}},
	{4, func(w *world) bool { return len(w.halts) > 0 }, func(w *world) { w.endHalt(pick(w, "stop", proven, proven, doubted)) }},
	{2, func(w *world) bool { return w.timer != nil }, func(w *world) {
		w.ring(pick(w, "busy", false, true), pick(w, "quiet", 0, time.Hour))
	}},
	{2, func(w *world) bool { return w.wake.serving() }, func(w *world) {
		w.wake.dead = true
		w.post(failed(Of(w.wake.turn), Crashed))
	}},
	{2, func(w *world) bool { return w.admission == Hold }, func(w *world) {
		w.waiting++
		if w.waiting == 1 {
			w.post(RequestsWaiting{})
		}
	}},
	{1, func(w *world) bool { return len(w.history) > 0 }, func(w *world) { w.feed(pick(w, "repeat", w.history...)) }},
	{1, always, func(w *world) { w.replan(w.anyPlan()) }},
	{2, always, func(w *world) {
		w.lastAsk++
		ask := Asked{ID: w.lastAsk, Goal: pick(w, "goal", Wake, Sleep, Restart, Swap, Prove, Task, Task, Finish, Hibernation), Build: pick(w, "build", w.plan.Build, buildid.Start{Build: buildid.Parse("b")})}
		ask.Fence = pick(w, "under", w.plan.Fence, fence)
		ask.IfIdle = ask.Goal == Task && pick(w, "if idle", false, true)
		w.asks[ask.ID] = worldAsk{Asked: ask, during: w.wake.turn, inUse: w.wake.unproven || len(w.asks) > 0}
		w.feed(ask)
	}},
	{1, func(w *world) bool { return w.lastAsk > 0 }, func(w *world) {
		id := pick(w, "ask", append(slices.Sorted(maps.Keys(w.asks)), w.lastAsk)...)
		w.feed(Withdrawn{id, fault.New(fault.Timeout, "late")})
	}},
	{1, always, func(w *world) {
		switch lost := pick(w, "lost in the panic", "nothing", "a report", "the timer"); {
		case lost == "a report" && len(w.inbox) > 0:
			w.takeAnyReport()
		case lost == "the timer":
			w.timer = nil
		}
		w.restart()
	}},
}

func (w *world) misbehave() {
	var possible []int
	for i, m := range moves {
		if m.can(w) {
			possible = append(possible, slices.Repeat([]int{i}, m.weight)...)
		}
	}
	moves[pick(w, "move", possible...)].do(w)
}

// quiesce lets all work succeed until none is left.
func (w *world) quiesce() {
	w.steady = true
	for range 500 {
		switch {
		case len(w.inbox) > 0:
			ev := w.inbox[0]
			w.inbox = w.inbox[1:]
			w.feed(ev)
		case w.wake.starting():
			w.endStart("")
		case len(w.halts) > 0:
			w.endHalt(proven)
		case w.timer != nil:
			w.ring(false, time.Hour)
		default:
			return
		}
		w.check()
	}
	w.t.Fatalf("the host never comes to rest; it is %s", w.host.Phase())
}

func TestAHostStaysSafeInAnUnreliableWorldAndSettlesOnceFaultsStop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, now: startTime, asks: map[AskID]worldAsk{}}
		w.plan = w.anyPlan()
		record := pick(w, "record", untried, Record{Proof: emptied}, Record{})
		w.wake.unproven = record.Proof == ""
		var effects []Effect
		w.host, effects = Resume("notes.test", "life-1", record, w.plan, w.now)
		w.performAll(effects)
		for range rapid.IntRange(5, 120).Draw(t, "moves") {
			w.check()
			w.misbehave()
		}

		w.check()
		w.quiesce()
		if resumed := w.plan; resumed.Paused {
			resumed.Paused = false
			w.replan(resumed)
			w.quiesce()
		}
		w.must(w.waiting == 0, "%d requests wait for ever", w.waiting)
		w.must(len(w.asks) == 0, "never answered: %+v", w.asks)
		if w.plan.Idle == 0 && w.plan.Denial == "" {
			w.must(w.wake.serving() && (w.admission == Admit || w.wake.frozen && (w.plan.Freeze > 0 || w.host.Status().State == Hibernated)), "an always-on host ends %s", w.host.Phase())
			w.replan(Plan{Holder: holder, Build: w.plan.Build, Denial: ShuttingDown})
			w.quiesce()
		}
		w.must(w.host.CanRetire(), "the actor cannot retire; the host is %s", w.host.Phase())
	})
}
