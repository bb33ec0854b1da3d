package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func schedule(cron, zone, path string) string {
	return fmt.Sprintf("[[schedule]]\ncron = %q\ntimezone = %q\npath = %q", cron, zone, path)
}

// startAt is start for a node whose clock shows now.
func startAt(t *testing.T, now time.Time) *rig.Node {
	t.Helper()
	t.Parallel()
	// The first certificate is dated by the real clock.
	n := rig.Prepare(t, rig.Options{Flags: []string{"--cert-lifetime", "26280h"}})
	n.SetClock(now)
	n.Restart()
	return n
}

// lastSunday returns midnight UTC on that day of a month in the next year. Berlin's clocks change an hour later.
func lastSunday(month time.Month) time.Time {
	last := time.Date(time.Now().Year()+1, month+1, 0, 0, 0, 0, 0, time.UTC)
	return last.AddDate(0, 0, -int(last.Weekday()))
}

func stamps(times ...time.Time) string {
	var texts []string
	for _, t := range times {
		texts = append(texts, t.Format(time.RFC3339))
	}
	return strings.Join(texts, " ")
}

func TestADailyScheduleFiresOnceOnADayWhenTheClocksChange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		month time.Month
		// Both are counted from midnight UTC.
		fires, nextDay time.Duration
	}{
		"forward": {time.March, time.Hour, 24*time.Hour + 30*time.Minute},
		"back":    {time.October, 30 * time.Minute, 25*time.Hour + 30*time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			midnight := lastSunday(c.month)
			n := startAt(t, midnight)
			n.Deploy(rig.App{Config: []string{shortIdle, schedule("30 2 * * *", "Europe/Berlin", "/tick")}}, ada)
			// bob's calls show that the node has looked at each half hour.
			n.Deploy(rig.App{Name: "witness", Config: []string{schedule("*/30 * * * *", "UTC", "/tick")}}, bob)
			for step := 1; step <= 4; step++ {
				passed := time.Duration(step) * 30 * time.Minute
				n.SetClock(midnight.Add(passed))
				awaitEvent(t, n, bob, "tick", step)
				if passed >= c.fires {
					awaitEvent(t, n, ada, "tick", 1)
				}
			}
			n.SetClock(midnight.Add(c.nextDay))
			awaitEvent(t, n, ada, "tick", 2)
			hasRows(t, n, ada, stamps(midnight.Add(c.fires), midnight.Add(c.nextDay)))
		})
	}
}

func TestAScheduleCallsSleepingHostsThatHaveNoActorAndSparesStoppedOnes(t *testing.T) {
	midnight := lastSunday(time.June)
	n := startAt(t, midnight)
	n.Deploy(rig.App{Config: []string{shortIdle, schedule("@hourly", "UTC", "/tick")}}, ada, bob)
	n.Info(bob)
	n.Run("host", "stop", ada)
	noActors := func() bool { return n.Metric(`torpor_actors{kind="host"}`) == 0 }
	rig.Await(t, "every actor to end", noActors)

	n.SetClock(midnight.Add(time.Hour))
	awaitLog(t, n, bob, "the scheduled call of /tick was answered with status 200")
	rig.Await(t, "every actor to end again", noActors)
	rig.Equal(t, "starts of the stopped host", n.Count(ada, "start"), 1)

	n.Run("host", "start", ada)
	n.SetClock(midnight.Add(2 * time.Hour))
	awaitEvent(t, n, ada, "tick", 1)
	awaitEvent(t, n, bob, "tick", 2)
	hasRows(t, n, ada, stamps(midnight.Add(2*time.Hour)))
	hasRows(t, n, bob, stamps(midnight.Add(time.Hour), midnight.Add(2*time.Hour)))
}

func TestFiringsThatAHostCouldNotAnswerBecomeOneCall(t *testing.T) {
	midnight := lastSunday(time.June)
	n := startAt(t, midnight)
	n.Deploy(rig.App{Config: []string{schedule("@hourly", "UTC", "/tick")}}, ada, bob)
	n.Info(bob)
	n.Run("host", "fence", ada, "--generation", "1")
	for hour := 1; hour <= 3; hour++ {
		n.SetClock(midnight.Add(time.Duration(hour) * time.Hour))
		awaitEvent(t, n, bob, "tick", hour)
	}
	n.Run("host", "unfence", ada, "--generation", "1")
	awaitEvent(t, n, ada, "tick", 1)
	hasRows(t, n, ada, stamps(midnight.Add(3*time.Hour)))
}

func TestAClientCannotPassForASchedule(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	req := n.Request(http.MethodPost, ada, "/tick", "")
	req.Header.Set("Torpor-Schedule", "2030-01-01T00:00:00Z")
	n.Do(req).Is(t, http.StatusOK)
	hasRows(t, n, ada, "unscheduled")
}
