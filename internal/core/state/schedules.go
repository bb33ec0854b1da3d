package state

import (
	"iter"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// Timetable is how far one of an app's schedules has come. It stands for all the app's hosts.
type Timetable struct {
	App      string
	Schedule config.Schedule
	// Last is the latest firing that has begun, or else when the schedule was deployed.
	Last time.Time
	// After is the last host that this firing has reached. It is empty once it has reached all.
	After string
}

func (t Timetable) key() string {
	return t.App + "\x00" + t.Schedule.Cron + "\x00" + t.Schedule.Zone + "\x00" + t.Schedule.Path + "\x00"
}

// ScheduledCall is a firing that one host's app has yet to answer.
type ScheduledCall struct {
	Host          HostRef
	Path          string
	Due, QueuedAt time.Time
}

// Key is the same for all calls of one path of one host.
func (c ScheduledCall) Key() string { return c.Host.Incarnation + " " + c.Path + "\x00" }

// Timetables yields the timetables of every app.
func (s *State) Timetables() iter.Seq[Timetable] { return s.timetables.all() }

// ScheduledCalls yields the calls that are owed.
func (s *State) ScheduledCalls() iter.Seq[ScheduledCall] { return s.calls.all() }

// Owed returns the firing that is owed now in the place of call, which may be a later one.
func (s *State) Owed(call ScheduledCall) (ScheduledCall, bool) { return s.calls.get(call.Key()) }

// retime gives an app the timetables of its build. Those that it had keep their place.
func (s *State) retime(app App, now time.Time) {
	var schedules []config.Schedule
	if build, ok := s.Build(app.Build); ok {
		schedules = build.Config.Schedules
	}
	for t := range s.timetables.from(app.Name + "\x00") {
		if t.App != app.Name {
			break
		}
		if !slices.Contains(schedules, t.Schedule) {
			s.timetables.remove(t.key())
		}
	}
	for _, schedule := range schedules {
		t := Timetable{App: app.Name, Schedule: schedule, Last: now}
		if _, known := s.timetables.get(t.key()); !known {
			s.timetables.put(t.key(), t)
		}
	}
}

// Fire takes a firing to the next few hosts of its app.
type Fire struct {
	// From is the timetable as the leader saw it.
	From  Timetable
	Due   time.Time
	Hosts int
}

func (cmd Fire) apply(tx *txn) error {
	t, known := tx.timetables.get(cmd.From.key())
	unchanged := known && t.Last.Equal(cmd.From.Last) && t.After == cmd.From.After
	alreadyFired := t.After == "" && !cmd.Due.After(t.Last)
	if !unchanged || alreadyFired || cmd.Hosts < 1 {
		return fault.New(fault.Stale, "that part of the schedule has fired")
	}
	if t.After == "" {
		t.Last = cmd.Due
	}
	left, reached := cmd.Hosts, t.After
	t.After = ""
	for c := range tx.ClaimsOf(t.App, reached) {
		left--
		if left < 0 {
			t.After = reached
			break
		}
		reached = c.Name
		if tx.Answers(c, t.Schedule.Path) && c.CreatedAt.Before(t.Last) {
			// It takes the place of an earlier firing that is still owed.
			call := ScheduledCall{Host: RefOf(c), Path: t.Schedule.Path, Due: t.Last, QueuedAt: tx.now}
			if owed, _ := tx.Owed(call); call.Due.After(owed.Due) {
				tx.calls.put(call.Key(), call)
			}
		}
	}
	tx.timetables.put(t.key(), t)
	return nil
}

// Answers reports whether a host is meant to take a scheduled call. Its build may be another than its app's.
func (s *State) Answers(c *claim.Claim, path string) bool {
	build, built := s.Installed(c)
	return built && !c.Stopped && !c.Leaving() && slices.ContainsFunc(build.Config.Schedules, func(s config.Schedule) bool { return s.Path == path })
}

// EndCall says that a scheduled call is no longer owed. A later firing of it stays.
type EndCall struct{ Call ScheduledCall }

func (cmd EndCall) apply(tx *txn) error {
	if owed, ok := tx.calls.get(cmd.Call.Key()); ok && owed.Due.Equal(cmd.Call.Due) {
		tx.calls.remove(owed.Key())
	}
	return nil
}
