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
	return t.App + "\x00" + t.Schedule.Cron + "\x00" + t.Schedule.Zone + "\x00" + t.Schedule.Job() + "\x00"
}

// ScheduledCall is a firing that one host has yet to finish. Path, Run and Timeout are its schedule's.
type ScheduledCall struct {
	Host          HostRef
	Path          string
	Due, QueuedAt time.Time
	Run           []string
	Timeout       time.Duration
	// Begun is set once a holder may have started Run. No holder starts it after that.
	Begun bool
}

// Job names the path or the command, as config.Schedule.Job does.
func (c ScheduledCall) Job() string { return config.Schedule{Path: c.Path, Run: c.Run}.Job() }

// Key is the same for all calls of one path or command of one host.
func (c ScheduledCall) Key() string { return c.Host.Incarnation + " " + c.Job() + "\x00" }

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
	kept := map[string]bool{}
	for _, schedule := range schedules {
		t := Timetable{App: app.Name, Schedule: schedule, Last: now}
		if old, known := s.timetables.get(t.key()); known {
			t.Last, t.After = old.Last, old.After
		}
		s.timetables.put(t.key(), t)
		kept[t.key()] = true
	}
	for _, t := range s.timetablesOf(app.Name) {
		if !kept[t.key()] {
			s.timetables.remove(t.key())
		}
	}
}

func (s *State) timetablesOf(app string) (found []Timetable) {
	for t := range s.timetables.from(app + "\x00") {
		if t.App != app {
			break
		}
		found = append(found, t)
	}
	return found
}

// covered reports whether t's command has fired for t.Last or later by another of the app's schedules.
func (s *State) covered(t Timetable) bool {
	return len(t.Schedule.Run) > 0 && slices.ContainsFunc(s.timetablesOf(t.App), func(other Timetable) bool {
		return other.Schedule.Job() == t.Schedule.Job() && !other.Last.Before(t.Last)
	})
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
		if tx.covered(t) {
			tx.timetables.put(t.key(), t)
			return nil
		}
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
		if tx.Answers(c, t.Schedule.Job()) && c.CreatedAt.Before(t.Last) {
			// It takes the place of an earlier firing that is still owed.
			call := ScheduledCall{Host: RefOf(c), Path: t.Schedule.Path, Run: t.Schedule.Run, Timeout: t.Schedule.Timeout, Due: t.Last, QueuedAt: tx.now}
			if owed, _ := tx.Owed(call); call.Due.After(owed.Due) {
				tx.calls.put(call.Key(), call)
			}
		}
	}
	tx.timetables.put(t.key(), t)
	return nil
}

// Answers reports whether a host is meant to take a scheduled call. Its build may be another than its app's.
func (s *State) Answers(c *claim.Claim, job string) bool {
	build, built := s.Installed(c)
	return built && !c.Stopped && !c.Leaving() && build.Config.HasJob(job)
}

// BeginCall comes before a holder starts a scheduled command. It is accepted once for each firing.
type BeginCall struct {
	Call ScheduledCall
	By   claim.Holder
}

func (cmd BeginCall) apply(tx *txn) error {
	if _, err := tx.unfenced(cmd.By); err != nil {
		return err
	}
	c, err := tx.Find(cmd.Call.Host)
	if err != nil {
		return err
	}
	owed, isOwed := tx.Owed(cmd.Call)
	switch {
	case c.Holder != cmd.By:
		return fault.New(fault.Stale, "%s has another holder", c.Name)
	case !isOwed || !owed.Due.Equal(cmd.Call.Due):
		return fault.New(fault.Stale, "that firing is no longer owed")
	case owed.Begun:
		return fault.New(fault.Stale, "that firing has begun")
	}
	owed.Begun = true
	tx.calls.put(owed.Key(), owed)
	return nil
}

// EndCall says that a scheduled call is no longer owed. A later firing of it stays.
type EndCall struct{ Call ScheduledCall }

func (cmd EndCall) apply(tx *txn) error {
	if owed, ok := tx.calls.get(cmd.Call.Key()); ok && owed.Due.Equal(cmd.Call.Due) {
		tx.calls.remove(owed.Key())
	}
	return nil
}
