package lifecycle

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

const emptied Proof = "emptied"

var (
	holder    = claim.Holder{Node: "n1", Enrollment: 3}
	usual     = Plan{Holder: holder, Build: buildid.Start{Build: buildid.Parse("a")}, Idle: time.Minute, MaxBusy: time.Hour}
	fence     = claim.Fence{Generation: 7, Owner: "backup"}
	untried   = Record{Proof: NeverLaunched}
	startTime = time.Unix(1_700_000_000, 0)
)

// script feeds one host events, and compares the effects with a transcript.
type script struct {
	t    *testing.T
	host Host
	now  time.Time
	last []Effect
}

func resume(t *testing.T, record Record, plan Plan, want string) *script {
	t.Helper()
	s := &script{t: t, now: startTime}
	s.host, s.last = Resume("notes.test", "life-1", record, plan, s.now)
	s.compare("resuming", want)
	return s
}

func asleep(t *testing.T) *script { return resume(t, untried, usual, "") }

func waking(t *testing.T) *script { return asleep(t).on(RequestsWaiting{}, "launch 1 a") }

func awake(t *testing.T) *script { return waking(t).on(Ready{1}, "admit; timer 1m0s") }

func stopping(t *testing.T) *script { return awake(t).on(WentQuiet{1}, "hold; halt 1") }

func unproven(t *testing.T) *script {
	return stopping(t).on(doubted(1), "refuse stop-unproven 5s; timer 1s")
}

func (s *script) on(ev Event, want string) *script {
	s.t.Helper()
	s.host, s.last = s.host.Step(ev, s.now)
	s.compare(fmt.Sprintf("%T%+[1]v", ev), want)
	return s
}

func (s *script) after(span time.Duration) *script {
	s.now = s.now.Add(span)
	return s
}

// shows checks the state and the reason that an operator sees.
func (s *script) shows(want string) *script {
	s.t.Helper()
	status := s.host.Status()
	if got := strings.TrimSpace(status.State + " " + status.Reason); got != want {
		s.t.Fatalf("the status is %q, want %q", got, want)
	}
	return s
}

func (s *script) mayRetire(want bool) *script {
	s.t.Helper()
	if s.host.CanRetire() != want {
		s.t.Fatalf("Idle is %t in the phase %s", !want, s.host.Phase())
	}
	return s
}

func (s *script) compare(cause, want string) {
	s.t.Helper()
	if got := transcript(s.last); got != want {
		s.t.Fatalf("after %s\n got: %s\nwant: %s", cause, got, want)
	}
}

func transcript(effects []Effect) string {
	var words []string
	for _, effect := range effects {
		words = append(words, spell(effect))
	}
	return strings.Join(words, "; ")
}

func spell(effect Effect) string {
	switch e := effect.(type) {
	case Admission:
		return map[Mode]string{Hold: "hold", Admit: "admit", Refuse: fmt.Sprintf("refuse %s %s", e.Reason, e.RetryAfter)}[e.Mode]
	case Launch:
		return fmt.Sprintf("launch %d %s", e.Turn, e.Build)
	case Overlap:
		return fmt.Sprintf("overlap %d %s", e.Turn, e.Build)
	case Switch:
		return "switch"
	case Freeze:
		return "freeze"
	case Hibernate:
		return fmt.Sprint("hibernate ", e.Number)
	case Thaw:
		return "thaw"
	case Work:
		return fmt.Sprintf("work %d for %d", e.Turn, e.Task)
	case Halt:
		return fmt.Sprintf("halt %d", e.Turn)
	case SetTimer:
		return fmt.Sprintf("timer %s", e.After)
	case HoldIfIdle:
		return fmt.Sprintf("hold if quiet %s", e.For)
	case Answer:
		switch {
		case e.Err != nil:
			return fmt.Sprintf("answer %d %s", e.ID, fault.CodeOf(e.Err))
		case e.Evidence != Evidence{}:
			return fmt.Sprintf("evidence %d %s", e.ID, e.Evidence.Proof())
		}
		return fmt.Sprintf("answer %d ok", e.ID)
	}
	return fmt.Sprintf("%T%+[1]v", effect)
}

func proven(turn Of) Halted  { return Halted{Of: turn, Proof: emptied} }
func doubted(turn Of) Halted { return Halted{Of: turn, Doubt: "one process is left"} }

func failed(turn Of, reason Reason) Failed {
	return Failed{Of: turn, Failure: Failure{Reason: reason, Message: "it broke"}}
}

func prove(id AskID, under claim.Fence) Asked { return Asked{ID: id, Goal: Prove, Fence: under} }

func replanned(change func(*Plan)) Replanned {
	plan := usual
	change(&plan)
	return Replanned{plan}
}

func fencedAt(f claim.Fence) Replanned {
	return replanned(func(p *Plan) { p.Denial, p.Fence = Fenced, f })
}

func trying(build string) Replanned {
	return replanned(func(p *Plan) { p.Build, p.Trial = buildid.Start{Build: buildid.Parse(build)}, true })
}
