package state

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

var (
	hourly = config.Schedule{Cron: "@hourly", Path: "/tick"}
	// firstHour is hourly's first firing.
	firstHour = ledgerTime.UTC().Truncate(time.Hour).Add(time.Hour)
)

func timedHost(app string, i int) HostRef {
	name := fmt.Sprintf("%s-%04d.test", app, i)
	return HostRef{name, "life-" + name}
}

func timedDeploy(app, build string, first HostRef, schedules ...config.Schedule) Deploy {
	d := deploy("r-"+build, build, first)
	d.Build.Config.Name, d.Build.Config.Schedules = "default/"+app, schedules
	return d
}

// timed deploys the app notes with schedules and hosts.
func timed(t *testing.T, hosts int, schedules ...config.Schedule) *ledger {
	head := timedHost("notes", 0)
	l := enrolled(t).do(timedDeploy("notes", "old", head, schedules...), CompleteCreate{head}).swaps(head).finish()
	for i := 1; i < hosts; i++ {
		l.do(CreateHost{Host: timedHost("notes", i), App: notes}, CompleteCreate{timedHost("notes", i)})
	}
	return l
}

// beat applies what the clock finds due.
func (l *ledger) beat(clock *Clock, now time.Time, room int) []Fire {
	l.t.Helper()
	fires, _ := clock.Due(l.State, now, room)
	for _, fire := range fires {
		l.do(fire)
	}
	return fires
}

func (l *ledger) owedCalls() []ScheduledCall { return slices.Collect(l.ScheduledCalls()) }

// answerCalls ends every call that is owed.
func (l *ledger) answerCalls() []ScheduledCall {
	l.t.Helper()
	calls := l.owedCalls()
	for _, call := range calls {
		l.do(EndCall{call})
	}
	return calls
}

func TestAFiringReachesAThousandHostsAFewAtATimeAndEachOnceUnderAnyLeader(t *testing.T) {
	l, called := timed(t, 1000, hourly), map[HostRef]bool{}
	equal(t, "early firings", len(l.beat(new(Clock), firstHour.Add(-time.Second), 5)), 0)
	for range 200 {
		l.beat(new(Clock), firstHour, 5)
		calls := l.answerCalls()
		equal(t, "calls in a beat", len(calls), 5)
		for _, call := range calls {
			called[call.Host] = true
		}
	}
	equal(t, "hosts called", len(called), 1000)
	equal(t, "further firings", len(l.beat(new(Clock), firstHour.Add(time.Minute), 5)), 0)
}

func TestMissedFiringsBecomeOne(t *testing.T) {
	l, clock, latest := timed(t, 1, hourly), new(Clock), firstHour.Add(100*time.Hour)
	equal(t, "firings with no room", len(l.beat(clock, firstHour, 0)), 0)
	l.beat(clock, latest.Add(time.Minute), 5)
	equal(t, "calls", l.answerCalls(), []ScheduledCall{{Host: timedHost("notes", 0), Path: "/tick", Due: latest, QueuedAt: ledgerTime}})
	equal(t, "further firings", len(l.beat(clock, latest.Add(2*time.Minute), 5)), 0)
	equal(t, "firings after the clock is put back", len(l.beat(clock, firstHour, 5)), 0)
}

func TestNoTimetableKeepsAnotherWaiting(t *testing.T) {
	for _, room := range []int{1, 2, 3, 7} {
		l, clock := timed(t, 30, hourly), new(Clock)
		for _, name := range []string{"aaa", "zzz"} {
			d := timedDeploy(name, name, HostRef{}, hourly)
			l.do(d)
			for app, _ := l.App("default/" + name); app.Rollout.Active(); app, _ = l.App(app.Name) {
				l.do(FinishRollout{app.Name, d.ID, app.Rollout.Phase})
			}
			for i := range 30 {
				l.do(CreateHost{Host: timedHost(name, i), App: "default/" + name})
			}
		}
		for range 3 {
			l.beat(clock, firstHour, room)
		}
		reached := map[string]int{}
		for _, call := range l.owedCalls() {
			reached[l.host(call.Host).App]++
		}
		each := room
		if room > 3 {
			each = room / 3 * 3
		}
		equal(t, fmt.Sprint("hosts reached with room for ", room), reached, map[string]int{"default/aaa": each, notes: each, "default/zzz": each})
	}
}

func TestRepeatsOfAFiringAndOfItsEndDoNothing(t *testing.T) {
	l, clock := timed(t, 2, hourly), new(Clock)
	begun := l.beat(clock, firstHour, 1)[0]
	call := l.answerCalls()[0]
	l.refuses(fault.Stale, begun).ignores(EndCall{call})
	ended := l.beat(clock, firstHour, 1)[0]
	l.answerCalls()
	l.refuses(fault.Stale, begun, ended, Fire{From: slices.Collect(l.Timetables())[0], Due: firstHour, Hosts: 1})
	equal(t, "calls owed", len(l.owedCalls()), 0)
}

func TestALaterFiringReplacesOneThatIsOwedAndOutlivesItsEnd(t *testing.T) {
	l, clock := timed(t, 1, hourly), new(Clock)
	l.beat(clock, firstHour, 5)
	earlier := l.owedCalls()[0]
	l.beat(clock, firstHour.Add(time.Hour), 5)
	owed, _ := l.ignores(EndCall{earlier}).Owed(earlier)
	equal(t, "due", owed.Due, firstHour.Add(time.Hour))
	equal(t, "calls owed", len(l.owedCalls()), 1)
}

func TestOfTwoSchedulesWithOnePathTheLaterFiringIsOwed(t *testing.T) {
	l := timed(t, 1, hourly, config.Schedule{Cron: "30 * * * *", Path: "/tick"})
	l.beat(new(Clock), firstHour.Add(40*time.Minute), 5)
	equal(t, "calls", l.owedCalls(), []ScheduledCall{{Host: timedHost("notes", 0), Path: "/tick", Due: firstHour.Add(30 * time.Minute), QueuedAt: ledgerTime}})
}

func TestAFiringPassesOverHostsThatAreStoppedOrBeingDeleted(t *testing.T) {
	l := timed(t, 3, hourly).do(SetStopped{timedHost("notes", 0), true}, BeginDelete{Host: timedHost("notes", 1), ID: "d"})
	l.beat(new(Clock), firstHour, 5)
	equal(t, "calls", l.owedCalls(), []ScheduledCall{{Host: timedHost("notes", 2), Path: "/tick", Due: firstHour, QueuedAt: ledgerTime}})
}

func TestADeployKeepsThePlaceOfSchedulesThatStayAndDropsTheRest(t *testing.T) {
	l := timed(t, 1, hourly, config.Schedule{Cron: "@daily", Path: "/old"})
	l.beat(new(Clock), firstHour, 5)
	l.do(timedDeploy("notes", "new", HostRef{}, hourly)).finish().finish()
	equal(t, "timetables", slices.Collect(l.Timetables()), []Timetable{{App: notes, Schedule: hourly, Last: firstHour}})
	_, some := new(Clock).Due(l.remove(timedHost("notes", 0)).do(DeleteApp{notes}).State, firstHour, 5)
	equal(t, "a deleted app has schedules", some, false)
}

var sweep = config.Schedule{Cron: "@hourly", Run: []string{"./sweep", "--all"}, Timeout: time.Minute}

func TestOnlyTheHolderBeginsACommandAndOnlyOnceForEachFiring(t *testing.T) {
	l := timed(t, 1, sweep).join("w", "east", Worker)
	l.beat(new(Clock), firstHour, 5)
	first, by := l.owedCalls()[0], l.host(timedHost("notes", 0)).Holder
	equal(t, "the call", first, ScheduledCall{Host: timedHost("notes", 0), Run: sweep.Run, Timeout: time.Minute, Due: firstHour, QueuedAt: ledgerTime})
	l.refuses(fault.Stale, BeginCall{first, l.by("w")}).do(BeginCall{first, by}).refuses(fault.Stale, BeginCall{first, by})
	equal(t, "begun", l.owedCalls()[0].Begun, true)

	l.beat(new(Clock), firstHour.Add(time.Hour), 5)
	second := l.refuses(fault.Stale, BeginCall{first, by}).ignores(EndCall{first}).owedCalls()[0]
	l.do(BeginCall{second, by}, EndCall{second}).refuses(fault.Stale, BeginCall{second, by})
	equal(t, "calls owed", len(l.owedCalls()), 0)
}

func TestTwoSchedulesOfOneCommandRunItOnceForOneTime(t *testing.T) {
	twin, other := sweep, sweep
	twin.Cron, other.Run = "0 * * * *", []string{"./sweep --all"}
	l, clock, calls := timed(t, 1, sweep, twin, other), new(Clock), 0
	for range 4 {
		l.beat(clock, firstHour, 1)
		calls += len(l.answerCalls())
	}
	equal(t, "calls of the two commands", calls, 2)
}

func TestANewTimeoutKeepsASchedulesPlace(t *testing.T) {
	l, longer := timed(t, 1, sweep), sweep
	longer.Timeout = time.Hour
	l.beat(new(Clock), firstHour, 5)
	l.do(timedDeploy("notes", "new", HostRef{}, longer)).finish().finish()
	equal(t, "timetables", slices.Collect(l.Timetables()), []Timetable{{App: notes, Schedule: longer, Last: firstHour}})
}
