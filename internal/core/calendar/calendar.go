// Package calendar turns times on a wall clock into instants, on days when the clocks change too.
package calendar

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a machine may have no zone files

	"github.com/robfig/cron/v3"

	"torpor/internal/core/fault"
)

// Zone returns a time zone by its IANA name. The empty name is UTC.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// Local would mean something else on each node.
	if err != nil || name == "Local" {
		return nil, fmt.Errorf(`%.80q is not a time zone; write one like "Europe/Berlin" or "UTC"`, name)
	}
	return zone, nil
}

// Wall returns what a zone's clocks show at t, as a time in UTC.
func Wall(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// Instant returns when a zone's clocks first show wall, or jump past it.
func Instant(wall time.Time, zone *time.Location) time.Time {
	// No zone is further than this from UTC.
	const maxOffset = 26 * time.Hour
	withOffsetAt := func(t time.Time) time.Time { return wall.Add(t.Sub(Wall(t, zone))) }
	early, late := withOffsetAt(wall.Add(-maxOffset)), withOffsetAt(wall.Add(maxOffset))
	switch {
	case Wall(early, zone).Equal(wall):
		return early
	case Wall(late, zone).Equal(wall):
		return late
	}
	jump, _ := early.In(zone).ZoneBounds()
	return jump.UTC()
}

// Cron is a schedule in a time zone.
type Cron struct {
	spec cron.Schedule
	zone *time.Location
}

// ParseCron reads five fields, or a word such as "@daily" or "@every 10m".
func ParseCron(text string, zone *time.Location) (Cron, error) {
	if strings.Contains(text, "TZ=") {
		return Cron{}, errors.New(`give the zone on a line of its own, like: timezone = "Europe/Berlin"`)
	}
	spec, err := cron.ParseStandard(text)
	if err != nil {
		return Cron{}, fmt.Errorf(`%.80q is not a schedule (%s); write minute, hour, day, month and weekday, like "0 3 * * *"`, text, fault.Excerpt(err.Error()))
	}
	if every, ok := spec.(cron.ConstantDelaySchedule); ok {
		// The parser rounds, so that "@every 0s" would be each second.
		if asked, _ := time.ParseDuration(strings.TrimPrefix(text, "@every ")); asked != every.Delay {
			return Cron{}, fmt.Errorf("%.80q must give a whole number of seconds, and at least one", text)
		}
	}
	if spec.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Cron{}, fmt.Errorf("%.80q names a date that never comes", text)
	}
	return Cron{spec: spec, zone: zone}, nil
}

// Next returns the first firing after t, or the zero time if there is none within five years.
// A schedule that names its hours fires once when the clocks repeat them, and at the jump when they skip them.
func (c Cron) Next(t time.Time) time.Time {
	const everyHour = 1<<24 - 1
	switch spec := c.spec.(type) {
	case cron.ConstantDelaySchedule:
		return t.UTC().Truncate(spec.Delay).Add(spec.Delay)
	case *cron.SpecSchedule:
		if spec.Hour&everyHour == everyHour {
			return c.nextOnWallClock(t)
		}
	}
	for wall := c.spec.Next(Wall(t, c.zone)); !wall.IsZero(); wall = c.spec.Next(wall) {
		if next := Instant(wall, c.zone); next.After(t) {
			return next
		}
	}
	return time.Time{}
}

// nextOnWallClock returns when the clocks next show a time that matches. It searches one offset at a
// time, because the parser's own search loses whole days where the clocks change at midnight.
func (c Cron) nextOnWallClock(t time.Time) time.Time {
	for from := t.Truncate(time.Second).Add(time.Second); ; {
		shown := Wall(from, c.zone)
		wall := c.spec.Next(shown.Add(-time.Second))
		if wall.IsZero() {
			return wall
		}
		next := from.Add(wall.Sub(shown))
		_, change := from.In(c.zone).ZoneBounds()
		if !change.IsZero() && !change.After(from) {
			// On a leap year's last day, ZoneBounds can give an end that has passed.
			change = from.Add(time.Hour)
		}
		if change.IsZero() || next.Before(change) {
			return next.UTC()
		}
		from = change
	}
}

// Latest returns the last firing after since that is not after now, if there is one.
func (c Cron) Latest(since, now time.Time) (latest time.Time, due bool) {
	latest = c.Next(since)
	if latest.IsZero() || latest.After(now) {
		return time.Time{}, false
	}
	// This is a binary search, since a long outage may have missed millions of firings.
	// No firing lies between bound and now.
	for bound := now; ; {
		if next := c.Next(latest); next.IsZero() || next.After(now) {
			return latest, true
		}
		middle := latest.Add(bound.Sub(latest) / 2)
		if next := c.Next(middle); next.IsZero() || next.After(now) {
			bound = middle
		} else {
			latest = next
		}
	}
}
