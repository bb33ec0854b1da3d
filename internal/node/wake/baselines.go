package wake

import (
	"sync"

	"torpor/internal/core/claim"
	"torpor/internal/core/trial"
)

// baselines remembers how builds that had passed answered, so that a trial has
// something to compare with. Its lock also guards each Host's own baseline.
type baselines struct {
	mu    sync.Mutex
	byApp map[string]trial.Tally
}

// noteBaseline records the answers of a run that is ending, unless its build has not passed.
func (r *Run) noteBaseline() {
	answers := r.Tally()
	if answers.Answers == 0 || r.trial != nil && !r.trial.passed.Load() {
		return
	}
	r.baselines.mu.Lock()
	defer r.baselines.mu.Unlock()
	r.baseline = answers
	r.baselines.byApp[r.spec.Claim.App] = answers
}

// baselineOf returns the host's own baseline, or else that of the last host of its app to stop on this node.
func (h *Host) baselineOf(c *claim.Claim) trial.Tally {
	h.baselines.mu.Lock()
	defer h.baselines.mu.Unlock()
	if h.baseline.Answers > 0 || c == nil {
		return h.baseline
	}
	return h.baselines.byApp[c.App]
}
