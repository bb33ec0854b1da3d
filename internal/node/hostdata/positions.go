package hostdata

import (
	"context"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// lazyTimeout is the pause before saved positions go to Raft in one batch, and
// the longest that a stop waits for its own.
const lazyTimeout = time.Second

func (k *Manager) noteLater(ref state.HostRef, at claim.Position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.unnoted) == 0 {
		k.background(k.noteBatch)
	}
	if old := k.unnoted[ref]; at.Epoch > old.Epoch || at.Epoch == old.Epoch && at.Round > old.Round {
		k.unnoted[ref] = at
	}
}

func (k *Manager) noteBatch() {
	select {
	case <-time.After(lazyTimeout):
	case <-k.ctx.Done():
		return
	}
	k.mu.Lock()
	var batch []state.Saved
	for ref, at := range k.unnoted {
		batch = append(batch, state.Saved{Host: ref, At: at})
	}
	clear(k.unnoted)
	k.mu.Unlock()
	_ = k.noteSaved(k.ctx, proposeTimeout, batch...) // what fails is queued again
}

// noteSaved commits the positions that Raft does not have yet.
func (k *Manager) noteSaved(ctx context.Context, timeout time.Duration, positions ...state.Saved) error {
	cmd, now := state.NoteSaved{By: k.self()}, k.cfg.Cluster.State()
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
	_, err := k.cfg.Cluster.Propose(ctx, cmd)
	if err != nil {
		for _, saved := range cmd.Saved {
			k.noteLater(saved.Host, saved.At)
		}
	}
	return err
}
