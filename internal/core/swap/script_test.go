package swap

import (
	"fmt"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/queue"
	"torpor/internal/core/state"
)

var (
	oldBuild = buildid.Parse("old")
	newBuild = buildid.Parse("new")

	asleep   = Report{}
	runsOld  = Report{Running: buildid.Start{Build: oldBuild}}
	runsNew  = Report{Running: buildid.Start{Build: newBuild}}
	stopping = Report{Stopping: true}
	crowded  = Report{NoCapacity: true}
)

// script takes one swap through reports and answers, and compares each step with a transcript.
type script struct {
	t     *testing.T
	facts Facts
}

// begin starts a swap of a host that has passed the old build, and may try the new one.
func begin(t *testing.T, source queue.Kind) *script {
	s := &script{t: t}
	f := &s.facts
	f.Operation = queue.Operation{Action: queue.Swap, State: queue.Running, Sources: []queue.Source{{Kind: source}}}
	f.App.Rollout.Build = newBuild
	f.App.Beta.Build = newBuild
	f.Claim = &claim.Claim{}
	f.Claim.Name = "notes.test"
	f.Claim.Incarnation = "life-1"
	f.Claim.Good = oldBuild
	f.Start = state.Start{Build: &state.Build{ID: newBuild}, Trial: true}
	return s
}

func (s *script) given(change func(*Facts)) *script {
	change(&s.facts)
	return s
}

func (s *script) sees(report Report, want string) *script {
	s.t.Helper()
	s.facts.Report = report
	return s.compare(fmt.Sprintf("%+v", report), Next(s.facts), want)
}

func (s *script) hears(answer Answer, want string) *script {
	s.t.Helper()
	step := Answered(s.facts.Operation, answer)
	if _, swapped := step.(AwaitHealth); swapped {
		s.facts.Operation.State = queue.AwaitingHealth
	}
	return s.compare(fmt.Sprintf("%+v", answer), step, want)
}

func (s *script) compare(cause string, step Step, want string) *script {
	s.t.Helper()
	if got := spell(step); got != want {
		s.t.Fatalf("after %s\n got: %s\nwant: %s", cause, got, want)
	}
	return s
}

func spell(step Step) string {
	switch step := step.(type) {
	case Wait:
		return "wait"
	case Ask:
		if step.IfEmpty {
			return fmt.Sprintf("ask %s if empty", step.Build)
		}
		return fmt.Sprintf("ask %s", step.Build)
	case AwaitHealth:
		return "await health"
	case Finish:
		return "finish"
	case Cancel:
		return fmt.Sprintf("cancel %s: %v", step.Code, step.Why)
	case Requeue:
		return "requeue"
	case Fail:
		return fmt.Sprintf("fail: %v", step.Err)
	}
	return fmt.Sprintf("%T", step)
}
