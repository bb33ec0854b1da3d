package state

import (
	"slices"
	"time"
)

// Clock tells a leader which schedules to fire. It only remembers what it has worked out, so a new one carries on.
type Clock struct {
	next map[position]time.Time
	// turn is where the last call of Due reached its limit, so that no app's firing keeps another's waiting.
	turn int
}

// position is all that a timetable's next firing depends on.
type position struct {
	timetable string
	last      time.Time
}

// Due returns the commands that take firings to at most limit more hosts, and whether s has any schedule.
// Firings that were missed, as without a quorum, become one.
func (c *Clock) Due(s *State, now time.Time, limit int) (fires []Fire, some bool) {
	known := c.next
	c.next = make(map[position]time.Time, len(known))
	for t := range s.Timetables() {
		at := position{t.key(), t.Last}
		next, ok := known[at]
		if !ok {
			next = t.firing(time.Time{})
		}
		c.next[at] = next
		underWay := t.After != ""
		due := !next.IsZero() && !next.After(now)
		if underWay || due {
			fires = append(fires, Fire{From: t})
		}
	}
	if len(fires) > limit {
		c.turn %= len(fires)
		fires, c.turn = slices.Concat(fires[c.turn:], fires[:c.turn])[:limit], c.turn+limit
	}
	for i := range fires {
		fires[i].Due, fires[i].Hosts = fires[i].From.firing(now), limit/len(fires)
	}
	return fires, len(c.next) > 0
}

// firing returns the latest firing that is due by now, or else the next. It is zero for a schedule that this node cannot read.
func (t Timetable) firing(now time.Time) time.Time {
	times, err := t.Schedule.Times()
	if err != nil {
		return time.Time{}
	}
	if latest, due := times.Latest(t.Last, now); due {
		return latest
	}
	return times.Next(t.Last)
}
