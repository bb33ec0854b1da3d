package hostdata

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/wait"
)

// batchDelay is the pause before saved positions go to Raft in one batch, and
// the longest that a stop waits for its own.
const batchDelay = time.Second

func (m *Manager) noteLater(ref state.HostRef, at claim.Position) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.unreported) == 0 {
		m.background(m.noteBatch)
	}
	if old := m.unreported[ref]; at.Epoch > old.Epoch || at.Epoch == old.Epoch && at.Round > old.Round {
		m.unreported[ref] = at
	}
}

func (m *Manager) noteBatch() {
	if wait.Sleep(m.ctx, batchDelay) != nil {
		return
	}
	m.mu.Lock()
	var batch []state.Saved
	for ref, at := range m.unreported {
		batch = append(batch, state.Saved{Host: ref, At: at})
	}
	clear(m.unreported)
	m.mu.Unlock()
	_ = m.noteSaved(m.ctx, proposeTimeout, batch...) // what fails is queued again
}

// noteSaved commits the positions that Raft does not have yet.
func (m *Manager) noteSaved(ctx context.Context, timeout time.Duration, positions ...state.Saved) error {
	cmd, now := state.NoteSaved{By: m.self()}, m.cfg.Cluster.State()
	for _, saved := range positions {
		if c, err := now.Find(saved.Host); err == nil && c.Holder == cmd.By && saved.At.Epoch == c.Source.Epoch && saved.At.Round > c.Source.Round {
			cmd.Saved = append(cmd.Saved, saved)
		}
	}
	if len(cmd.Saved) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := m.cfg.Cluster.Propose(ctx, cmd)
	if err != nil {
		for _, saved := range cmd.Saved {
			m.noteLater(saved.Host, saved.At)
		}
	}
	return err
}
