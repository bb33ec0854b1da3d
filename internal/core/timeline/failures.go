package timeline

import (
	"slices"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/lifecycle"
)

// Crashing is the problem of a host whose app starts, serves, and dies again and again.
const Crashing = "crashing"

// crashWindow is the longest gap between two crashes of a run of them, and how long the problem outlasts the latest.
const crashWindow = 10 * time.Minute

// Failures is a host's latest failure and its latest two crashes, oldest first. It is
// kept apart from the timeline, so that a list of hosts need not read their timelines.
type Failures []Event

// FailuresIn picks them from events that are oldest first.
func FailuresIn(events []Event) (failures Failures) {
	crashes := 0
	for _, event := range slices.Backward(events) {
		latest := event.Reason != "" && len(failures) == 0
		if event.Reason == lifecycle.Crashed {
			crashes++
		}
		if latest {
			failures = append(failures, event)
		} else if event.Reason == lifecycle.Crashed && crashes <= 2 {
			event.Text = ""
			failures = append(failures, event)
		}
	}
	slices.Reverse(failures)
	return failures
}

// Last returns the latest failure, which is zero if there is none.
func (f Failures) Last() lifecycle.Failure {
	if len(f) == 0 {
		return lifecycle.Failure{}
	}
	last := f[len(f)-1]
	return lifecycle.Failure{Reason: last.Reason, Message: last.Text, Build: last.Build, At: last.Time}
}

// Recent reports whether the failures are new enough to be a problem.
func (f Failures) Recent(now time.Time) bool {
	return now.Sub(f.Last().At) < crashWindow || f.Last().Lingers(now)
}

// KeepsCrashing reports whether a build has crashed twice within crashWindow, and lately.
func (f Failures) KeepsCrashing(build buildid.Start, now time.Time) bool {
	crashes := slices.DeleteFunc(slices.Clone(f), func(event Event) bool { return event.Reason != lifecycle.Crashed || event.Build != build })
	if len(crashes) < 2 {
		return false
	}
	earlier, latest := crashes[len(crashes)-2].Time, crashes[len(crashes)-1].Time
	return latest.Sub(earlier) < crashWindow && now.Sub(latest) < crashWindow
}
