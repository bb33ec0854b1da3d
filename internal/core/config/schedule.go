package config

import (
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"torpor/internal/core/calendar"
)

// Schedule is one [[schedule]] table. It has either Path or Run.
type Schedule struct {
	Cron string
	Zone string // empty: UTC
	Path string
	Run  []string
	// Timeout bounds Run. With zero, only the node's limit does.
	Timeout time.Duration
}

// Times returns when the schedule fires.
func (s Schedule) Times() (calendar.Cron, error) {
	zone, err := calendar.Zone(s.Zone)
	if err != nil {
		return calendar.Cron{}, err
	}
	return calendar.ParseCron(s.Cron, zone)
}

// Job is the same for all schedules that call one path or run one command.
func (s Schedule) Job() string {
	if len(s.Run) == 0 {
		return s.Path
	}
	// No path begins like this, and no argument has a NUL.
	return "run\x00" + strings.Join(s.Run, "\x00")
}

// HasJob reports whether one of the schedules has the given Job.
func (c Config) HasJob(job string) bool {
	return slices.ContainsFunc(c.Schedules, func(s Schedule) bool { return s.Job() == job })
}

func (d *decoder) schedules(v *value, checkArgument func(string) error) []Schedule {
	if !d.is(v, unstable.Array, "[[schedule]], with double brackets") {
		return nil
	}
	var schedules []Schedule
	for _, item := range v.items {
		entries := d.table(item)
		schedule := Schedule{Path: d.urlPath(entries["path"]), Run: d.command(entries["run"], checkArgument)}
		if when := entries["cron"]; d.is(when, unstable.String, `a schedule in quotes, like "0 3 * * *"`) {
			schedule.Cron = when.text
			_, err := calendar.ParseCron(when.text, time.UTC)
			d.check(when, err)
		}
		if zone := entries["timezone"]; d.is(zone, unstable.String, `a time zone in quotes, like "Europe/Berlin"`) {
			schedule.Zone = zone.text
			_, err := calendar.Zone(zone.text)
			d.check(zone, err)
		}
		if timeout := entries["timeout"]; timeout != nil {
			schedule.Timeout = d.positive(timeout, 0)
		}
		// A misspelt key is the better error, though it comes on a later line.
		if d.err == nil {
			d.checkScheduleKeys(item, entries)
		}
		schedules = append(schedules, schedule)
	}
	return schedules
}

func (d *decoder) checkScheduleKeys(item *value, entries map[string]*value) {
	path, run, timeout := entries["path"], entries["run"], entries["timeout"]
	switch {
	case entries["cron"] == nil:
		d.fail(item, `the key "cron" is missing`)
	case path == nil && run == nil:
		d.fail(item, `add either path = "/jobs/nightly" for a POST, or run = ["./program", "argument"] for a command`)
	case path != nil && run != nil:
		d.fail(run, `a schedule has either "path" or "run"; if this is the app's own command, move it above the first table`)
	case path != nil && timeout != nil:
		d.fail(timeout, `only a schedule with "run" has a timeout; a POST may take the node's --max-busy`)
	}
}
