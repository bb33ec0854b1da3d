package trial

import (
	"testing"
	"time"

	"torpor/internal/core/buildid"
)

const ms = time.Millisecond

// script shows one watch what a build does, and compares each verdict with a transcript.
type script struct {
	t       *testing.T
	watch   Watch
	now     time.Duration
	answers Tally
}

func watching(t *testing.T, settle time.Duration) *script {
	return &script{t: t, watch: Watch{Settle: settle, Baseline: Tally{Answers: 1000}}}
}

func (s *script) compare(got, want Verdict) *script {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("at %s: got %s, want %s", s.now, got, want)
	}
	return s
}

func (s *script) at(now time.Duration, want Verdict) *script {
	s.t.Helper()
	s.now = now
	return s.compare(s.watch.Look(now, s.answers), want)
}

func (s *script) answered(answers, errors uint64) *script {
	s.answers = Tally{answers, errors}
	return s
}

// probed gives the result of a probe that takes 10ms.
func (s *script) probed(probe Probe, want Verdict) *script {
	s.t.Helper()
	probe.Began, probe.Ended = s.now, s.now+10*ms
	var got Verdict
	s.watch, got = s.watch.Probed(probe, s.answers)
	return s.compare(got, want)
}

var good, bad, frozen = Probe{Passed: true}, Probe{}, Probe{LeaseLapsed: true}

func TestABuildPassesOnlyByAProbeThatBeginsAfterItHasSettled(t *testing.T) {
	watching(t, 2000*ms).at(199*ms, Wait).at(200*ms, ProbeNow).probed(good, Wait).at(400*ms, Wait).
		at(1995*ms, ProbeNow).probed(good, Wait).at(2005*ms, ProbeNow).probed(good, Pass)
	watching(t, 0).at(0, ProbeNow).probed(good, Pass)
}

func TestThreeFailedProbesInARowFailABuild(t *testing.T) {
	watching(t, 0).at(0, ProbeNow).probed(bad, Wait).at(60*ms, Wait).at(110*ms, ProbeNow).probed(bad, Wait).
		at(220*ms, ProbeNow).probed(bad, Unhealthy)
	watching(t, time.Hour).probed(bad, Wait).probed(bad, Wait).probed(good, Wait).probed(bad, Wait).probed(bad, Wait).probed(bad, Unhealthy)
}

func TestAProbeOfAFrozenAppNeitherPassesNorFailsIt(t *testing.T) {
	watching(t, 0).probed(bad, Wait).probed(bad, Wait).probed(frozen, Wait).probed(bad, Wait).probed(good, Pass)
}

func TestServerErrorsFailABuildEvenDuringItsLastProbe(t *testing.T) {
	watching(t, time.Hour).answered(2, 2).at(0, Wait).answered(3, 3).at(50*ms, TooManyErrors)
	watching(t, 0).at(0, ProbeNow).answered(3, 3).probed(good, Wait).at(60*ms, TooManyErrors)
}

func TestNoPauseRunsPastTheTimeToSettle(t *testing.T) {
	for now, want := range map[time.Duration]time.Duration{0: 50 * ms, 990 * ms: 10 * ms, 1000 * ms: 50 * ms} {
		if got := (Watch{Settle: time.Second}).Pause(now); got != want {
			t.Errorf("at %s: got %s, want %s", now, got, want)
		}
	}
}

func TestABuildMustSettleOnlyWhereThatProtectsSomebody(t *testing.T) {
	var none buildid.ID
	old, next := buildid.Parse("old"), buildid.Parse("new")
	for name, test := range map[string]struct {
		host, app buildid.ID
		want      time.Duration
	}{
		"an app's first build":            {none, none, 0},
		"a new host on the present build": {none, next, 0},
		"a new host on a coming build":    {none, old, time.Minute},
		"an upgrade":                      {old, next, time.Minute},
	} {
		if got := SettleTime(time.Minute, next, test.host, test.app); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestOnlyAnInterruptedMigrationAbortsATrial(t *testing.T) {
	for opening, want := range map[Opening]Step{
		{}:                             Begin,
		{Migrated: true}:               Begin,
		{Blank: true}:                  Proceed,
		{Admitted: true, Marked: true}: Proceed,
		{Marked: true, Migrated: true}: Proceed,
		{Marked: true, Overlap: true}:  Proceed,
		{Marked: true}:                 Abort,
	} {
		if got := OnOpen(opening); got != want {
			t.Errorf("%+v: got %s, want %s", opening, got, want)
		}
	}
}

func TestAFailureLosesNoWriteAndStopsNoProcessThatHasNoSuccessor(t *testing.T) {
	for facts, want := range map[Facts]string{
		{}:                               "keep-data",
		{HasData: true}:                  "bind",
		{HasData: true, HasPoint: true}:  "restore",
		{HasPoint: true, Overlap: true}:  "keep-data",
		{HasPoint: true, Admitted: true}: "compare; bind; serve on",
		{HasPoint: true, Admitted: true, Revertible: true}:            "compare; keep-data",
		{HasPoint: true, Admitted: true, Overlap: true}:               "keep-data",
		{HasPoint: true, Admitted: true, Unreached: true}:             "restore",
		{HasPoint: true, Admitted: true, Unreached: true, Busy: true}: "bind",
	} {
		got := string(OnFailure(facts))
		if facts.NeedsComparison() {
			got = "compare; " + got
		}
		if facts.KeepsServing() {
			got += "; serve on"
		}
		if got != want {
			t.Errorf("%+v: got %q, want %q", facts, got, want)
		}
	}
}
