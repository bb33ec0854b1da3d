package trial

import "time"

const (
	// lookEvery is the pause between two looks at the build's answers.
	lookEvery = 50 * time.Millisecond
	// A build is probed every tenth of its time to settle, within these bounds.
	minProbeEvery, maxProbeEvery = 100 * time.Millisecond, time.Second
	// maxFailedProbes in a row fail a trial.
	maxFailedProbes = 3
)

// Verdict is what follows from one observation of a build that serves.
type Verdict string

const (
	// Wait asks for another look after Watch.Pause.
	Wait Verdict = "wait"
	// ProbeNow asks for a probe, whose result goes to Watch.Probed.
	ProbeNow Verdict = "probe"
	// Pass says that the build was healthy for its time to settle, and has passed a probe since.
	Pass Verdict = "pass"
	// TooManyErrors fails a build that has clearly more server errors than the one before.
	TooManyErrors Verdict = "too-many-errors"
	// Unhealthy fails a build that has stopped passing its probe.
	Unhealthy Verdict = "unhealthy"
)

// Watch judges a build while it serves. Its times count from the start of the watch.
type Watch struct {
	// Settle is how long the build must stay healthy.
	Settle time.Duration
	// Baseline is how the earlier build answered.
	Baseline Tally

	lastProbe    time.Duration
	failedProbes int
}

// Probe is the result of one probe.
type Probe struct {
	Began, Ended time.Duration
	Passed       bool
	// LeaseLapsed is set if the node has frozen the app, which is then not at fault.
	LeaseLapsed bool
}

// Look judges the answers that the build has given so far.
func (w Watch) Look(now time.Duration, answers Tally) Verdict {
	every := min(max(w.Settle/10, minProbeEvery), maxProbeEvery)
	switch {
	case answers.Worse(w.Baseline):
		return TooManyErrors
	case now >= w.Settle && w.failedProbes == 0, now-w.lastProbe >= every:
		return ProbeNow
	}
	return Wait
}

// Probed judges a probe, together with the answers given by its end.
func (w Watch) Probed(probe Probe, answers Tally) (Watch, Verdict) {
	w.lastProbe = probe.Ended
	w.failedProbes++
	if probe.Passed || probe.LeaseLapsed {
		w.failedProbes = 0
	}
	switch {
	case probe.Passed && probe.Began >= w.Settle && !answers.Worse(w.Baseline):
		return w, Pass
	case w.failedProbes == maxFailedProbes:
		return w, Unhealthy
	}
	return w, Wait
}

// Pause returns the time until the next look. No pause runs past the end of the time to settle.
func (w Watch) Pause(now time.Duration) time.Duration {
	if left := w.Settle - now; left > 0 {
		return min(lookEvery, left)
	}
	return lookEvery
}
