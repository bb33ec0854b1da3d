package custody

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

// sleeper is a stopped host that has a local copy.
type sleeper struct {
	ref   state.HostRef
	bytes int64
	used  time.Time
}

func (d *Data) register() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[d.ref.Incarnation] = d
}

// Release ends the use of data whose record says that it is stopped.
func (d *Data) Release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.open[d.ref.Incarnation] != d {
		return
	}
	delete(d.open, d.ref.Incarnation)
	delete(d.sleepers, d.ref)
	if d.record.Position.Epoch > 0 {
		d.sleepers[d.ref] = sleeper{ref: d.ref, bytes: d.record.Bytes, used: time.Now()}
		d.callAttention()
	}
}

func (k *Keeper) callAttention() {
	select {
	case k.attention <- struct{}{}:
	default:
	}
}

// Attention delivers a value when Relieve or Damaged may have something new.
func (k *Keeper) Attention() <-chan struct{} { return k.attention }

// Survey reads the record of each host that has a folder here, to learn what
// the sleepers hold. It calls unsettled for those whose last wake is not over,
// or whose data is now another node's, and clears away those that are gone.
func (k *Keeper) Survey(ctx context.Context, unsettled func(*claim.Claim)) error {
	entries, err := os.ReadDir(k.cfg.Hosts)
	strays := map[string]bool{}
	for _, entry := range entries {
		strays[entry.Name()] = true
	}
	now := k.cfg.Cluster.State()
	for c := range now.Claims("") {
		if ctx.Err() != nil {
			return nil
		}
		if strays[c.Incarnation] {
			delete(strays, c.Incarnation)
			k.surveyHost(c, unsettled)
		}
	}
	for incarnation := range strays {
		err = errors.Join(err, k.clearStray(now, incarnation))
	}
	return err
}

func (k *Keeper) surveyHost(c *claim.Claim, unsettled func(*claim.Claim)) {
	ref := state.RefOf(c)
	record, err := k.dir(ref).Read()
	if err != nil || record.Proof == "" || record.Position.Epoch > 0 && c.Holder.Node != k.self().Node && c.Holder.Node != "" {
		unsettled(c)
		return
	}
	found := sleeper{ref: ref, bytes: record.Bytes, used: k.dir(ref).Used()}
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, known := k.sleepers[ref]; !known && record.Position.Epoch > 0 {
		k.sleepers[ref] = found
	}
}

// Relieve calls evict for sleepers, least recently used first, until they hold
// no more than they may and the disk has its room.
func (k *Keeper) Relieve(ctx context.Context, evict func(state.HostRef) error) {
	var held int64
	k.eachSleeper(func(s sleeper) { held += s.bytes })
	pressed := func() bool { return held > k.cfg.Limits.SleepingBytes || k.freeBytes() < k.cfg.Limits.FreeBytes }
	if !pressed() {
		return
	}
	var all []sleeper
	k.eachSleeper(func(s sleeper) { all = append(all, s) })
	slices.SortFunc(all, func(a, b sleeper) int { return a.used.Compare(b.used) })
	for _, s := range all {
		if ctx.Err() != nil || !pressed() {
			return
		}
		if evict(s.ref) == nil {
			held -= s.bytes
			k.metrics.evictions.Inc()
		}
	}
}

func (k *Keeper) eachSleeper(visit func(sleeper)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.sleepers {
		if k.open[s.ref.Incarnation] == nil {
			visit(s)
		}
	}
}

func (k *Keeper) freeBytes() int64 {
	var stats unix.Statfs_t
	if unix.Statfs(k.cfg.Hosts, &stats) != nil {
		return k.cfg.Limits.FreeBytes
	}
	return int64(stats.Bavail) * stats.Bsize
}
