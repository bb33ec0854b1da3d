package lifecycle

import "time"

// Mode is what happens to a request that arrives.
type Mode int

// A host starts by holding requests, since they are what wakes it.
const (
	Hold Mode = iota
	Admit
	Refuse
)

// denialRetry is the Retry-After of a host that an operator has closed.
const denialRetry = 5 * time.Second

// Admission is the effect that sets how requests are treated.
type Admission struct {
	Mode Mode
	// Reason and RetryAfter are set when refusing.
	Reason     string
	RetryAfter time.Duration
}

// Admission returns how requests to a host that may not run are answered.
func (d Denial) Admission() Admission {
	return Admission{Mode: Refuse, Reason: string(d), RetryAfter: denialRetry}
}

func (h Host) wantedAdmission() Admission {
	switch {
	case h.plan.Denial != "":
		return h.plan.Denial.Admission()
	case h.phase == Awake && !h.plan.Paused && h.depth == running:
		return Admission{Mode: Admit}
	case h.phase == Unproven:
		return Admission{Mode: Refuse, Reason: "stop-unproven", RetryAfter: denialRetry}
	case h.plan.Withheld && h.phase != Waking && !h.plan.Paused:
		return Admission{Mode: Refuse, Reason: HeldDown, RetryAfter: denialRetry}
	case h.phase == Resting && h.refusal != "" && !h.plan.Trial:
		// Under trial the requests wait, because the old build is about to return.
		return Admission{Mode: Refuse, Reason: h.refusal, RetryAfter: h.delay}
	}
	return Admission{Mode: Hold}
}

func (s *step) syncAdmission() {
	wanted := s.wantedAdmission()
	if wanted == s.admission {
		return
	}
	s.admission = wanted
	s.do(wanted)
	if wanted.Mode != Hold {
		s.requestsWaiting = false
	}
	if s.plan.Denial != "" {
		s.revive = false
	}
}
