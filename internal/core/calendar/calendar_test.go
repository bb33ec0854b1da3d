package calendar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// zones change by an hour, by half of one and by two, at midnight, and not at all.
var zones = []string{
	"UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Antarctica/Troll", "America/Asuncion",
	"America/Havana", "America/Santiago", "Africa/Cairo", "Pacific/Chatham", "Asia/Kathmandu", "Africa/Casablanca",
}

func parse(t *testing.T, text, name string) Cron {
	t.Helper()
	zone, err := Zone(name)
	if err != nil {
		t.Fatal(err)
	}
	c, err := ParseCron(text, zone)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const minutes = "2006-01-02T15:04"

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(minutes, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestFiringsAroundAChangeOfTheClocks(t *testing.T) {
	// Each row has a start and the firings that follow it, in UTC.
	for name, c := range map[string]struct{ cron, zone, times string }{
		"a skipped time fires at the jump":      {"30 2 * * *", "Europe/Berlin", "2024-03-30T00:00 2024-03-30T01:30 2024-03-31T01:00 2024-04-01T00:30"},
		"several skipped times fire once":       {"0,30 2,3 * * *", "Europe/Berlin", "2024-03-31T00:00 2024-03-31T01:00 2024-03-31T01:30 2024-04-01T00:00"},
		"a repeated time fires the first time":  {"30 2 * * *", "Europe/Berlin", "2024-10-27T00:00 2024-10-27T00:30 2024-10-28T01:30"},
		"a start in the repeat does not fire":   {"30 2 * * *", "Europe/Berlin", "2024-10-27T01:10 2024-10-28T01:30"},
		"an hourly one goes on in the repeat":   {"30 * * * *", "Europe/Berlin", "2024-10-27T00:00 2024-10-27T00:30 2024-10-27T01:30 2024-10-27T02:30"},
		"half an hour is skipped":               {"15 2 * * *", "Australia/Lord_Howe", "2024-10-05T00:00 2024-10-05T15:30 2024-10-06T15:15"},
		"half an hour is repeated":              {"45 1 * * *", "Australia/Lord_Howe", "2024-04-06T00:00 2024-04-06T14:45 2024-04-07T15:15"},
		"midnight is skipped":                   {"@daily", "America/Havana", "2024-03-09T12:00 2024-03-10T05:00 2024-03-11T04:00"},
		"a month begins with a skipped hour":    {"0 * * 10 *", "America/Asuncion", "2023-08-15T00:00 2023-10-01T04:00 2023-10-01T05:00"},
		"a whole day is skipped":                {"0 12 * * *", "Pacific/Apia", "2011-12-29T23:00 2011-12-30T10:00 2011-12-30T22:00"},
		"an interval takes no notice of clocks": {"@every 1h", "Europe/Berlin", "2024-10-27T00:10 2024-10-27T01:00 2024-10-27T02:00"},
		"a leap year ends":                      {"0 * 1 1 *", "Europe/Berlin", "2040-12-30T12:00 2040-12-31T23:00 2041-01-01T00:00"},
	} {
		t.Run(name, func(t *testing.T) {
			schedule, times := parse(t, c.cron, c.zone), strings.Fields(c.times)
			for i, want := range times[1:] {
				if got := schedule.Next(utc(t, times[i])); !got.Equal(utc(t, want)) {
					t.Errorf("after %s comes %s, want %s", times[i], got.Format(minutes), want)
				}
			}
		})
	}
}

func TestADailyScheduleFiresExactlyOnceEachDay(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		// The hours are those in which clocks change.
		hour, minute := []int{23, 0, 1, 2, 3}[dice.IntN(5)], dice.IntN(60)
		c := parse(t, fmt.Sprintf("%d %d * * *", minute, hour), zones[dice.IntN(len(zones))])
		wall := time.Date(2020+dice.IntN(25), 1, 10, hour, minute, 0, 0, time.UTC)
		last := Instant(wall, c.zone)
		for range 366 {
			wall = wall.AddDate(0, 0, 1)
			next := c.Next(last)
			if Wall(next, c.zone).Before(wall) || !Wall(next.Add(-time.Second), c.zone).Before(wall) {
				t.Fatalf("in %s, %s fires at %s", c.zone, wall.Format(minutes), next.In(c.zone))
			}
			between := last.Add(time.Duration(dice.Int64N(int64(next.Sub(last)))))
			if got := c.Next(between); !got.Equal(next) {
				t.Fatalf("in %s, %s is followed by %s, want %s", c.zone, between, got, next)
			}
			last = next
		}
	}
}

func TestAnHourlyScheduleFiresWheneverTheClocksShowItsMinuteOnItsDay(t *testing.T) {
	for _, name := range zones {
		for day := range time.Weekday(7) {
			c, last := parse(t, fmt.Sprintf("15 * * * %d", day), name), utc(t, "2023-01-01T00:00")
			for at := last.Add(15 * time.Minute); at.Year() == 2023; at = at.Add(15 * time.Minute) {
				if wall := at.In(c.zone); wall.Minute() == 15 && wall.Weekday() == day {
					if got := c.Next(last); !got.Equal(at) {
						t.Fatalf("in %s, %s is followed by %s, want %s", name, last.In(c.zone), got.In(c.zone), wall)
					}
					last = at
				}
			}
		}
	}
}

func TestLatestIsTheLastOfTheFiringsMissed(t *testing.T) {
	dice := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		c := parse(t, []string{"30 2 * * *", "*/20 * * * *", "@every 7m", "0 0 1 * *"}[dice.IntN(4)], zones[dice.IntN(len(zones))])
		since := utc(t, "2024-10-25T00:00").Add(time.Duration(dice.Int64N(int64(72 * time.Hour))))
		now := since.Add(time.Duration(dice.IntN(10_000)-100) * time.Minute).Truncate(time.Minute)
		var want time.Time
		for next := c.Next(since); !next.After(now); next = c.Next(next) {
			want = next
		}
		if got, due := c.Latest(since, now); !got.Equal(want) || due == want.IsZero() {
			t.Fatalf("from %s to %s: got %s (%t), want %s", since, now, got, due, want)
		}
	}
	now := utc(t, "2100-01-01T00:00")
	if got, _ := parse(t, "@every 1s", "").Latest(utc(t, "2000-01-01T00:00"), now); !got.Equal(now) {
		t.Errorf("the last second of a century is %s", got)
	}
}

func TestABadScheduleOrZoneIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"": "is not a schedule", "* * * *": "is not a schedule", "61 * * * *": "is not a schedule", "@sometimes": "is not a schedule",
		"0 0 30 2 *": "never comes", "TZ=UTC": "timezone =", "CRON_TZ=UTC 0 3 * * *": "timezone =",
		"@every 0s": "at least one", "@every -1h": "at least one", "@every 1500ms": "whole number",
	} {
		if _, err := ParseCron(text, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	for _, name := range []string{"Local", "Europe/Nowhere", "../UTC"} {
		if _, err := Zone(name); err == nil || !strings.Contains(err.Error(), "is not a time zone") {
			t.Errorf("%q gave %v", name, err)
		}
	}
}
