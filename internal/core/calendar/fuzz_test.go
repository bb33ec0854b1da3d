package calendar

import (
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/fuzzing"
)

func FuzzAScheduleMovesForwardAndSkipsNoFiring(f *testing.F) {
	// The clocks change at midnight, by half an hour, and by a whole day in some of these.
	zones := []string{"UTC", "Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Casablanca"}
	for i, text := range []string{
		"0 3 * * *", "30 2 * * sun", "*/20 * 29 2 *", "@daily", "@every 90m", "0 0-23/5 1,15 jan-jun ?",
		"\x1b * * * *", strings.Repeat("* ", 2000), "1-2/9223372036854775807 * * * *", ", * * * *",
	} {
		f.Add(text, uint8(i), uint32(1_774_740_000))
	}
	f.Fuzz(func(t *testing.T, text string, zoneAt uint8, seconds uint32) {
		zone, err := Zone(zones[int(zoneAt)%len(zones)])
		if err != nil {
			t.Fatal(err)
		}
		c, err := ParseCron(text, zone)
		if err != nil {
			fuzzing.Readable(t, err)
			return
		}
		from := time.Unix(int64(seconds), 0)
		next := c.Next(from)
		if next.IsZero() {
			return // 2100 has no leap day
		}
		if !next.After(from) {
			t.Fatalf("after %v comes %v", from, next)
		}
		for _, between := range []time.Time{from.Add(next.Sub(from) / 2), next.Add(-time.Nanosecond)} {
			if other := c.Next(between); !other.Equal(next) {
				t.Fatalf("after %v comes %v, but after %v comes %v", from, next, between, other)
			}
		}
		if latest, due := c.Latest(from, next); !due || !latest.Equal(next) {
			t.Fatalf("the latest firing at %v is %v", next, latest)
		}
	})
}
