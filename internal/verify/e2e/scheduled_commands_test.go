package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const failedCommands = `torpor_schedule_failures_total{kind="run"}`

func hourlyScript(script string, more ...string) string {
	return fmt.Sprintf("[[schedule]]\ncron = \"@hourly\"\nrun = [\"sh\", \"-c\", %q]\n%s", script, strings.Join(more, "\n"))
}

// scriptLines returns what scheduled commands have written to a host's log.
func scriptLines(n *rig.Node, host string) string {
	var texts []string
	for line := range strings.Lines(n.Run("logs", host)) {
		if words := strings.Fields(line); words[1] == "schedule" {
			texts = append(texts, strings.Join(words[2:], " "))
		}
	}
	return strings.Join(texts, ", ")
}

func TestAScheduledCommandRunsWithTheHostsDataAndLetsItSleepAgain(t *testing.T) {
	midnight := lastSunday(time.June)
	first, second := midnight.Add(time.Hour), midnight.Add(2*time.Hour)
	n := startAt(t, midnight)
	script := `echo $TORPOR_SCHEDULE $TORPOR_HOST $PASSWORD >&2; sleep 1000 & mkdir "$DATA_DIR/once" 2>/dev/null || exit 3`
	n.Deploy(rig.App{Config: []string{shortIdle, `stop_timeout = "1h"`, hourlyScript(script)}}, ada, bob)
	n.Run("env", "set", "PASSWORD=hunter22", "--host", bob, "--secret")
	n.Info(bob)
	n.Run("host", "stop", ada)
	noActors := func() bool { return n.Metric(`torpor_actors{kind="host"}`) == 0 }
	rig.Await(t, "every actor to end", noActors)

	n.SetClock(first)
	awaitLog(t, n, bob, stamps(first)+" succeeded")
	rig.Await(t, "every actor to end again", noActors)
	n.Run("host", "evict", bob)
	n.SetClock(second)
	awaitLog(t, n, bob, stamps(second)+" failed, and is not repeated: it ended with status 3")
	rig.Equal(t, "the output", scriptLines(n, bob), fmt.Sprintf("%s %s [secret], %s %[2]s [secret]", stamps(first), bob, stamps(second)))
	rig.Equal(t, "the stopped host's output", scriptLines(n, ada), "")
	rig.Equal(t, "failures", n.Metric(failedCommands), 1)
}

func TestFiringsDuringAScheduledCommandBecomeOneAfterIt(t *testing.T) {
	midnight := lastSunday(time.June)
	n := startAt(t, midnight)
	script := `echo in $TORPOR_SCHEDULE; while [ -e ~/.cache/busy ]; do sleep 0.02; done; echo out`
	n.Deploy(rig.App{Config: []string{hourlyScript(script)}}, ada, bob)
	n.Info(bob)
	finish := n.SetSwitch(ada, "busy")
	for hour := 1; hour <= 3; hour++ {
		due := midnight.Add(time.Duration(hour) * time.Hour)
		n.SetClock(due)
		awaitLog(t, n, bob, stamps(due)+" succeeded")
		awaitLog(t, n, ada, "in "+stamps(midnight.Add(time.Hour)))
	}
	finish()
	first, last := stamps(midnight.Add(time.Hour)), stamps(midnight.Add(3*time.Hour))
	awaitLog(t, n, ada, last+" succeeded")
	rig.Equal(t, "the output", scriptLines(n, ada), "in "+first+", out, in "+last+", out")
}

func TestAScheduledCommandIsKilledAtItsTimeoutWithAllThatItStarted(t *testing.T) {
	midnight := lastSunday(time.June)
	n := startAt(t, midnight)
	n.Deploy(rig.App{Config: []string{shortStop, hourlyScript(`trap '' TERM; setsid -w sleep 1000`, `timeout = "200ms"`)}}, ada)
	app := len(n.Processes(ada))
	n.SetClock(midnight.Add(time.Hour))
	awaitLog(t, n, ada, "did not finish within 200ms")
	rig.Equal(t, "processes", len(n.Processes(ada)), app)
}

func TestAScheduledCommandKeepsNoOperatorWaiting(t *testing.T) {
	now := lastSunday(time.June)
	n := startAt(t, now)
	// The rig gives up on a command long before this timeout.
	app := rig.App{Config: []string{`stop_timeout = "1h"`, hourlyScript(`echo in $TORPOR_SCHEDULE; sleep 1000`)}}
	n.Deploy(app, ada)
	app.Env = []string{`VERSION = "2"`}
	for i, operation := range [][]string{{"deploy", n.Folder(app)}, {"host", "stop", ada}, {"host", "delete", ada, "--yes"}} {
		n.Run("host", "start", ada)
		now = now.Add(time.Hour)
		n.SetClock(now)
		awaitLog(t, n, ada, "in "+stamps(now))
		n.Run(operation...)
		rig.Await(t, "the failure to be counted", func() bool { return n.Metric(failedCommands) == float64(i+1) })
	}
	rig.Equal(t, "processes", len(n.Processes(ada)), 0)
}

func TestAScheduledProgramThatIsMissingStopsTheCheckAndTheDeploy(t *testing.T) {
	n := start(t)
	folder := n.Folder(rig.App{Config: []string{"[[schedule]]", `cron = "@daily"`, `run = ["./sweep"]`}})
	for _, command := range []string{"check", "deploy"} {
		rig.Contains(t, n.Try(command, folder).Exits(t, 1).Text(), `schedule.run: the program "./sweep" does not exist`)
	}
}
