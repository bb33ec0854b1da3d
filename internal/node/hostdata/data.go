package hostdata

import (
	"context"
	"fmt"
	"sync/atomic"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostdir"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/history"
	"torpor/internal/storage/replica"
)

// Timeline hears what happens to a host's data.
type Timeline interface {
	Note(text string)
	EpochBegan(epoch uint64, cause string)
	DataSaved()
}

// Data is one host's data from the start of a wake to the record of its stop.
// One goroutine at a time may use it.
type Data struct {
	*Manager
	ref      state.HostRef
	dir      hostdir.Dir
	history  *history.History
	timeline Timeline
	config   config.Config

	// lease belongs to the enrollment that began this wake.
	lease *leaseguard.Lease
	// landing is set from the upload of a move's epoch until its commit.
	landing    *origin
	record     hostdir.Record
	lastStored *uint64
	provenance Provenance
	// replica and transfer are also read by Status.
	replica  atomic.Pointer[replica.Replica]
	transfer atomic.Pointer[Transfer]
	use      diskUse
}

// Data returns a host's data, to be run with the given configuration. It touches no file.
func (m *Manager) Data(ref state.HostRef, timeline Timeline, cfg config.Config) *Data {
	return &Data{
		Manager: m, ref: ref, dir: m.dir(ref), history: m.repository.History(ref.Incarnation), timeline: timeline, config: cfg,
		lease: m.cfg.Guard.Current(), provenance: FromDisk,
	}
}

// Lease returns the lease under which the host runs.
func (d *Data) Lease() *leaseguard.Lease { return d.lease }

// Replica returns the attachment that Open made.
func (d *Data) Replica() *replica.Replica { return d.replica.Load() }

// claim returns the host's claim if this wake's enrollment may act on it.
func (d *Data) claim() (*claim.Claim, error) {
	c, err := d.cfg.Cluster.State().Find(d.ref)
	if err == nil && c.Executor() != d.lease.Holder {
		err = fault.New(fault.Stale, "%s is not this node's any more", c.Name)
	}
	return c, err
}

func (d *Data) source() (claim.Position, error) {
	c, err := d.claim()
	if err != nil {
		return claim.Position{}, err
	}
	return c.Source, nil
}

func (d *Data) guard(ctx context.Context) error { return d.lease.Witness(ctx, d.cfg.Store) }

// owner returns the host's own user. It is nil if the node gives hosts none, or if the host is gone.
func (d *Data) owner() *hostdir.Owner {
	c, err := d.cfg.Cluster.State().Find(d.ref)
	if err != nil {
		return nil
	}
	return d.cfg.Owner(c.Serial)
}

func (d *Data) options() replica.Options {
	return replica.Options{
		Root: string(d.dir), Work: d.dir.Replica(), Owner: d.owner(),
		Exclude: d.config.Data.Exclude, Trailing: d.config.Data.Trailing, Untouched: d.config.Data.Untouched,
		Hub: d.hub, Times: d.times, ReadAhead: d.readAhead, History: d.history, Guard: d.guard, Lease: d.lease,
		Async: d.config.Durability == config.Async, MaxWait: d.cfg.Limits.SaveWait, Observer: observer{d}, Room: d.roomForRound,
	}
}

// readRecord reads the record of a host whose last wake is over.
func (d *Data) readRecord() (err error) {
	d.record, err = d.dir.Read()
	if err != nil {
		return err
	}
	if d.record.Proof == "" {
		return fmt.Errorf("the last wake of %s is not proven over", d.ref.Name)
	}
	d.register()
	return d.dir.TakeInHome()
}

// markInUse records that the host is no longer cleanly stopped, and which epoch its
// folder is a copy of. With the zero position the folder is worth nothing.
func (d *Data) markInUse(local claim.Position) error {
	d.record = hostdir.Record{Sequence: d.record.Sequence, Boot: d.cfg.Boot, Position: local}
	return d.dir.Write(&d.record)
}
