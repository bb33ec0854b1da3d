package hostdata

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/history"
)

const (
	// A history is compacted after this many rounds while its host is awake, and
	// after stopRounds at a stop, so that hosts which wake briefly get their turn.
	awakeRounds = 500
	stopRounds  = 32
	// tidyAge is how long a few rounds may wait for compaction.
	tidyAge = time.Hour
)

// tidied is the note on disk of a history's last tidying.
type tidied struct {
	Base claim.Position `json:"base"`
	At   time.Time      `json:"at"`
	Next time.Time      `json:"next,omitzero"`
}

type tidyJob struct {
	cancel context.CancelFunc
	done   chan struct{}
	again  bool
}

// tidyIfDue decides from the disk alone, so that a wake that wrote nothing calls no store.
func (k *Manager) tidyIfDue(ref state.HostRef, rounds uint64) {
	c, err := k.cfg.Cluster.State().Find(ref)
	if err != nil || c.Source.Epoch == 0 {
		return
	}
	last := tidied{Base: claim.Position{Epoch: 1, Round: 1}, At: c.CreatedAt}
	if text, err := os.ReadFile(k.dir(ref).Tidied()); err == nil {
		_ = json.Unmarshal(text, &last) // a damaged note only costs a tidying
	}
	saved, now := k.Saved(c), time.Now()
	age := min(tidyAge, k.cfg.Cluster.State().Retention(c))
	switch {
	case saved.Epoch != last.Base.Epoch, saved.Round >= last.Base.Round+rounds:
	case saved.Round > last.Base.Round && now.Sub(last.At) > age:
	case !last.Next.IsZero() && now.After(last.Next):
	default:
		return
	}
	k.tidy(ref)
}

// tidy compacts a host's history and lets its old points expire, in the
// background. It needs nothing from the host, which may wake or sleep meanwhile.
func (k *Manager) tidy(ref state.HostRef) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if job, running := k.tidying[ref.Incarnation]; running {
		job.again = true
		return
	}
	ctx, cancel := context.WithCancel(k.ctx)
	job := &tidyJob{cancel: cancel, done: make(chan struct{}), again: true}
	started := k.background(func() {
		defer close(job.done)
		defer cancel()
		for k.tidyAgain(ref, job) {
			if err := k.tidyOnce(ctx, ref); err != nil && ctx.Err() == nil {
				k.metrics.tidyFailures.Inc()
				k.cfg.Log.Warn("could not compact a host's history", "host", ref.Name, "error", err)
			}
		}
	})
	if started {
		k.tidying[ref.Incarnation] = job
	}
}

func (k *Manager) tidyAgain(ref state.HostRef, job *tidyJob) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	again := job.again
	if job.again = false; !again {
		delete(k.tidying, ref.Incarnation)
	}
	return again
}

func (k *Manager) tidyOnce(ctx context.Context, ref state.HostRef) error {
	select {
	case k.tidySlots <- struct{}{}:
		defer func() { <-k.tidySlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	now := k.cfg.Cluster.State()
	c, err := now.Find(ref)
	if err != nil || c.Leaving() || c.Holder != k.self() {
		return nil
	}
	keep := c.Kept(time.Now(), now.Retention(c))
	guard := func(ctx context.Context) error {
		// A restore or a trial may have chosen a point that is about to expire, and another node may be reading one.
		later, err := k.cfg.Cluster.State().Find(ref)
		if err != nil || later.Executor() != k.self() || later.Trial != nil && !slices.Contains(keep, later.Trial.Point) {
			return errNotNow
		}
		if _, restoring := later.Transition.(claim.Restoring); restoring {
			return errNotNow
		}
		return k.guard(ctx)
	}
	policy := history.Policy{Source: c.Source.Epoch, Retention: now.Retention(c), Now: time.Now(), Keep: keep, Guard: guard}
	result, err := k.library.History(ref.Incarnation).Tidy(ctx, policy)
	if errors.Is(err, errNotNow) {
		return nil
	}
	if errors.Is(err, history.ErrDamaged) && result.Base == 0 {
		k.noteDamage(ref, damage{epoch: policy.Source, err: err})
	}
	// Damage to an earlier epoch leaves the result good, and need not be met at every stop.
	if err != nil && (result.Base == 0 || !errors.Is(err, history.ErrDamaged)) {
		return err
	}
	text, failure := json.Marshal(tidied{Base: claim.Position{Epoch: c.Source.Epoch, Round: result.Base}, At: policy.Now, Next: result.Next})
	if failure == nil {
		failure = disk.WriteFile(k.dir(ref).Tidied(), text, 0o600)
	}
	return errors.Join(err, failure)
}

var errNotNow = errors.New("the host is being restored, or has left")

// forget ends the background work on a host.
func (k *Manager) forget(ref state.HostRef) {
	k.mu.Lock()
	job := k.tidying[ref.Incarnation]
	k.sleepers.remove(ref)
	delete(k.damaged, ref)
	k.mu.Unlock()
	if job != nil {
		job.cancel()
		<-job.done
	}
}

// Expire removes what has outlived its retention: folders set aside, and old points of hosts that are awake.
func (k *Manager) Expire() error {
	for _, d := range k.opened() {
		k.tidyIfDue(d.ref, awakeRounds)
	}
	now := time.Now()
	return k.removeAside(func(_ string, until time.Time) bool { return now.After(until) })
}
