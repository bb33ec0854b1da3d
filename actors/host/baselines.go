package host

import (
	"sync"

	"torpor/internal/core/rollout"
)

// baselines remembers how builds that had passed answered, to judge the next
// against: on the same host while it has an actor, and otherwise on its app's last host here.
type baselines struct {
	mu    sync.Mutex
	byApp map[string]rollout.Tally
}

func (b *baselines) note(c *cell, w attempt) {
	if w.run == nil || w.run.Tally().Answers == 0 {
		return
	}
	if w.trial != nil && !w.trial.passed.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byApp == nil {
		b.byApp = map[string]rollout.Tally{}
	}
	c.baseline = w.run.Tally()
	b.byApp[c.app] = c.baseline
}

func (b *baselines) of(c *cell) rollout.Tally {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.baseline.Answers > 0 {
		return c.baseline
	}
	return b.byApp[c.app]
}
