package simulation

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// This file mirrors internal/system/custody.

// folder is what a node's disk has of a host: its data and its record.
type folder struct {
	data     *change
	position claim.Position
	boot     int
	proof    lifecycle.Proof
}

func (n *node) folderOf(h *host) *folder {
	if n.disk[h] == nil {
		n.disk[h] = &folder{proof: lifecycle.NeverLaunched}
	}
	return n.disk[h]
}

// origin is a move's epoch, until its commit.
type origin struct {
	move string
	base claim.Position
}

func (r *run) record(at claim.Position) {
	r.position = at
	r.folder.position, r.folder.boot, r.folder.proof = at, r.boot, ""
}

func (r *run) setAside() error {
	if err := r.noteSaved(r.host, r.position); err != nil {
		return err
	}
	r.folder.data, r.position = nil, claim.Position{}
	return nil
}

func (r *run) open() error {
	if err := r.awaitRight(r.under, forever); err != nil {
		return err
	}
	c := r.claim(r.host)
	if c.Executor() != r.under.holder {
		return errStale
	}
	if move, landing := c.Landing(); landing {
		return r.receive(c, move)
	}
	if resumed, err := r.resumeLocal(c.Source); resumed || err != nil {
		return err
	}
	if c = r.claim(r.host); c.Executor() != r.under.holder {
		return errStale
	}
	source := c.Source
	var live uint64
	if err := r.store(func(b *bucket) { _, live = b.last(r.host) }); err != nil {
		return err
	}
	if live > source.Epoch {
		source = claim.Position{Epoch: live, Round: 1}
	}
	if err := r.fill(r.region, source); err != nil {
		return err
	}
	return r.beginEpoch(c.Source.Epoch)
}

func (r *run) resumeLocal(source claim.Position) (bool, error) {
	local := r.position
	switch {
	case local.Epoch == 0:
		return false, nil
	case local.Epoch != source.Epoch || local.Round < source.Round:
		return false, r.setAside()
	case r.folder.boot != r.boot:
		newest, _, err := r.download(r.host, local)
		if err != nil {
			return false, err
		}
		if newest != local {
			return false, r.setAside()
		}
	}
	if r.folder.data == nil {
		return false, r.setAside()
	}
	r.record(local)
	r.attach(local)
	return true, nil
}

func (t *task) download(h *host, floor claim.Position) (claim.Position, *change, error) {
	var at claim.Position
	var data *change
	var damage error
	if err := t.store(func(b *bucket) { at, data, damage = b.newest(h, floor) }); err != nil {
		return claim.Position{}, nil, err
	}
	return at, data, damage
}

func (r *run) fill(region string, source claim.Position) (err error) {
	r.record(claim.Position{})
	r.folder.data = nil
	var data *change
	switch {
	case source.Epoch == 0:
		data = data.and()
	case region == r.region:
		_, data, err = r.download(r.host, source)
	default:
		err = r.inRegion(region, func(steward *task) error {
			_, read, err := steward.download(r.host, source)
			if err == nil {
				data = read
			}
			return err
		})
	}
	if err == nil {
		r.folder.data = data
	}
	return err
}

func (r *run) takeEpoch() (uint64, error) {
	if c := r.claim(r.host); r.Without == FreshEpoch && c.Attempt > c.Source.Epoch && c.Transition == nil {
		return c.Attempt, nil
	}
	take := state.TakeEpoch{Host: r.host.ref, By: r.under.holder, ID: r.id()}
	if err := r.propose(take); err != nil {
		return 0, err
	}
	if c := r.claim(r.host); c.AttemptID == take.ID {
		return c.Attempt, nil
	}
	return 0, errStale
}

func (r *run) uploadBase() (claim.Position, error) {
	epoch, err := r.takeEpoch()
	if err != nil {
		return claim.Position{}, err
	}
	base := claim.Position{Epoch: epoch, Round: 1}
	return base, r.upload(r.host, r.under, base, round{to: r.folder.data})
}

func (r *run) beginEpoch(replaces uint64) error {
	base, err := r.uploadBase()
	if err != nil {
		return err
	}
	if err := r.propose(state.CommitEpoch{Host: r.host.ref, By: r.under.holder, Base: base, Replaces: replaces}); err != nil {
		return err
	}
	r.record(base)
	if err := r.markLive(base.Epoch); err != nil {
		return err
	}
	r.attach(base)
	return nil
}

// markLive is followed by a tidying that keeps nothing of the earlier epochs.
func (r *run) markLive(epoch uint64) error {
	if err := r.store(func(b *bucket) { b.epoch(r.host, epoch).live = true }); err != nil {
		return err
	}
	r.spawn(always, func(t *task) {
		if c := t.claim(r.host); c.Holder == t.right.holder && c.Executor() == c.Holder && t.guard() == nil {
			_ = t.store(func(b *bucket) { b.erase(r.host, 1, c.Source.Epoch-1) }) // the next tidying makes up for it
		}
	})
	return nil
}

func (r *run) recover() error {
	if err := r.await(forever, func() bool { return !r.right.ended || r.closing }); err != nil || r.right.ended {
		return errFenced
	}
	r.under = r.right
	c := r.claim(r.host)
	switch mine := c.Holder == r.under.holder && c.Executor() == c.Holder; {
	case !mine && !r.state().Standing(r.under.holder):
		return errFenced
	case !mine, r.position.Epoch != c.Source.Epoch, r.folder.boot != r.boot, r.folder.data == nil:
		return r.setAside()
	}
	if err := r.witness(r.under); err != nil {
		return err
	}
	r.tally["recoveries"]++
	return r.beginEpoch(c.Source.Epoch)
}
