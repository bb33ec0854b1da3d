package simulation

import (
	"errors"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/core/trust"
)

// This file models the I/O of internal/node/hostdata. The decisions are the real ones, of package trust.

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
	if err := r.awaitLease(r.under, forever); err != nil {
		return err
	}
	c := r.claim(r.host)
	if c.Executor() != r.under.holder {
		return errStale
	}
	if move, landing := c.Landing(); landing {
		return r.receive(c, move)
	}
	verdict, err := r.chooseCopy(c.Source)
	switch {
	case err != nil:
		return err
	case verdict == trust.WakeResume:
		r.record(r.position)
		r.attach(r.position)
		return nil
	case verdict == trust.WakeRepair:
		r.tally["repairs"]++
		r.record(r.position)
		return r.beginEpoch(r.position.Epoch)
	}
	return r.fetch()
}

func (r *run) fetch() error {
	c := r.claim(r.host)
	if c.Executor() != r.under.holder {
		return errStale
	}
	live, err := r.findLive()
	if err != nil {
		return err
	}
	if err := r.fill(r.region, trust.Current(c.Source, live)); err != nil {
		return err
	}
	return r.beginEpoch(c.Source.Epoch)
}

// chooseCopy answers the questions of trust.Wake, and returns the verdict.
func (r *run) chooseCopy(source claim.Position) (step trust.WakeStep, err error) {
	facts := trust.Wake{Recorded: r.folder.proof != lifecycle.NeverLaunched, Local: r.position, Source: source, Rebooted: r.folder.boot != r.boot}
	for err == nil {
		step, _ = facts.Next()
		switch step {
		case trust.WakeFindLive:
			var live claim.Position
			live, err = r.findLive()
			facts.Live = trust.Known(live)
		case trust.WakeReadNewest:
			facts.Newest, err = r.readNewest(facts.Local)
		case trust.WakeCheckMarker:
			err = r.witness(r.under)
			facts.Unfenced = err == nil
		case trust.WakeFindLater:
			var later bool
			err = r.store(func(b *bucket) { later = b.hasRoundAfter(r.host, facts.Local) })
			facts.Later = trust.Known(later)
			r.tally["damaged epochs met after a reboot"]++
		case trust.WakeOpenCopy:
			opened := trust.Opened{StoreDamaged: r.damaged[r.host] == facts.Local.Epoch}
			if r.folder.data == nil {
				opened.Changed = "the folder is empty"
			}
			facts.Opened = trust.Known(opened)
		case trust.WakeSetAside:
			return step, r.setAside()
		case trust.WakeFetch, trust.WakeResume, trust.WakeRepair:
			return step, nil
		}
	}
	return step, err
}

func (r *run) findLive() (claim.Position, error) {
	var live uint64
	err := r.store(func(b *bucket) { live = b.lastLive(r.host) })
	return claim.Position{Epoch: live, Round: 1}, err
}

func (r *run) readNewest(floor claim.Position) (trust.Answer[trust.Stored], error) {
	at, _, err := r.download(r.host, floor)
	if errors.Is(err, errDamaged) {
		return trust.Known(trust.Stored{Damaged: true}), nil
	}
	return trust.Known(trust.Stored{At: at}), err
}

func (t *task) download(h *host, floor claim.Position) (claim.Position, *change, error) {
	var at claim.Position
	var data *change
	var damage error
	if err := t.store(func(b *bucket) { at, data, damage = b.read(h, floor, t.now) }); err != nil {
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
		err = r.inRegion(region, func(runner *task) error {
			_, read, err := runner.download(r.host, source)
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

// markLive is followed by a compaction that keeps nothing of the earlier epochs.
func (r *run) markLive(epoch uint64) error {
	if err := r.store(func(b *bucket) { b.epoch(r.host, epoch).live = true }); err != nil {
		return err
	}
	r.spawn(always, func(t *task) {
		if c := t.claim(r.host); c.Holder == t.lease.holder && c.Executor() == c.Holder && t.guard() == nil {
			_ = t.store(func(b *bucket) { b.erase(r.host, 1, c.Source.Epoch-1) }) // the next compaction makes up for it
		}
	})
	return nil
}

func (r *run) recover() error {
	if err := r.await(forever, func() bool { return !r.lease.ended || r.closing }); err != nil || r.lease.ended {
		return errFenced
	}
	r.under = r.lease
	c := r.claim(r.host)
	facts := trust.Recovery{
		Holder: c.Holder == r.under.holder && c.Executor() == c.Holder, Standing: r.state().Standing(r.under.holder),
		Local: r.position, Source: c.Source, Rebooted: r.folder.boot != r.boot,
	}
	var err error
	for err == nil {
		switch step, _ := facts.Next(); step {
		case trust.RecoveryCheckMarker:
			err = r.witness(r.under)
			facts.Unfenced = err == nil
		case trust.RecoveryReadNewest:
			facts.Newest, err = r.readNewest(c.Source)
		case trust.RecoveryCheckEmpty:
			facts.Empty = trust.Known(r.folder.data == nil)
		case trust.RecoveryReadOlder:
			facts.Older = trust.Known(false) // the model corrupts whole epochs
		case trust.RecoveryCompareFiles, trust.RecoveryCompareDatabases:
			// The model's folder is one file, and a comparison of paths cannot tell how old it is.
			missing := ""
			if r.folder.data == nil {
				missing = "data"
			}
			facts.Missing = trust.Known(missing)
		case trust.RecoveryPostpone:
			return errFenced
		case trust.RecoverySetAside:
			return r.setAside()
		case trust.RecoveryNewEpoch:
			r.tally["recoveries"]++
			return r.beginEpoch(c.Source.Epoch)
		}
	}
	return err
}
