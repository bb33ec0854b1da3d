package hostdata

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/pressure"
	"torpor/internal/core/state"
	"torpor/internal/core/trust"
	"torpor/internal/machine/hostdir"
	"torpor/internal/storage/replica"
)

// Recorded returns the proof that the last wake is over, if the record has
// one, and whether the machine has restarted since that wake.
func (d *Data) Recorded() (proof lifecycle.Proof, rebooted bool, err error) {
	if d.Replica() == nil {
		d.record, err = d.dir.Read()
	}
	if errors.Is(err, hostdir.ErrDamaged) {
		// Nothing is known, so the processes must be proven gone and the folder counts for nothing.
		d.record, err = hostdir.Record{Position: unknown}, nil
	}
	return d.record.Proof, d.record.Boot != "" && d.record.Boot != d.cfg.Boot, err
}

// unknown is the position of a folder whose record is lost. It matches no claim.
var unknown = claim.Position{Epoch: 1<<64 - 1}

// FinishStop ends a wake whose processes are proven gone: it saves what is left,
// flushes the folder, and only then records the stop. It may be repeated.
func (d *Data) FinishStop(ctx context.Context, proof lifecycle.Proof) error {
	err := d.saveAndRecord(ctx, proof)
	if err != nil && d.lease.Ended() {
		// The enrollment ended with data unsaved. That is an unclean stop, which the next enrollment recovers from.
		err = d.saveAndRecord(ctx, proof)
	}
	return err
}

// save leaves the store with all that the folder has, or else the host with no folder. It returns what to record of the folder.
func (d *Data) save(ctx context.Context) (record hostdir.Record, err error) {
	if d.purged() {
		return record, errPurged
	}
	ctx, endPurge := d.UntilPurged(ctx)
	defer endPurge()
	ctx, endRoom := d.whileRoom(ctx)
	defer endRoom()
	attached := d.Replica()
	facts := trust.Stop{Landing: d.landing != nil, Attached: attached != nil, LeaseEnded: d.lease.Ended(), Local: d.record.Position}
	switch facts.Verdict() {
	case trust.StopDrop:
		d.detach()
		d.landing, d.record.Position = nil, claim.Position{}
	case trust.StopRecover:
		if attached != nil {
			d.record.Position = attached.Status().Position
			d.detach()
		}
		if err := d.recover(ctx); err != nil {
			return record, fmt.Errorf("save the data of an unclean stop: %w", err)
		}
	case trust.StopSave: // closing the replica, below, saves what is left
	}
	attached = d.Replica()
	if attached == nil {
		return record, nil
	}
	err = attached.Close(ctx)
	switch {
	case errors.Is(err, replica.ErrFolderUnusable):
		d.detach()
		d.record.Position = attached.Status().Position
		d.timeline.Note("the data folder is gone, so the next wake restores it from the store")
		if err := d.setAside(ctx, "it was replaced while the host ran"); err != nil {
			return record, err
		}
		d.record.Sequence = 0 // the record may have been replaced with it
		return record, nil
	case err != nil:
		return record, fmt.Errorf("save the data: %w", err)
	}
	status := attached.Status()
	return hostdir.Record{Position: status.Position, Bytes: attached.Bytes(), Problems: status.Problems}, nil
}

func (d *Data) saveAndRecord(ctx context.Context, proof lifecycle.Proof) error {
	d.register()
	d.useBallast()
	d.use.refused.Store(false)
	record, err := d.save(ctx)
	if err != nil {
		if fate := d.fateOf(err); fate != pressure.Retry {
			err = d.giveUpSaving(ctx, fate)
		}
	}
	if err != nil {
		return err
	}
	record.Sequence, record.Boot, record.Proof = d.record.Sequence, d.record.Boot, proof
	if record.Position.Epoch == 0 {
		if err := d.dir.RemoveData(); err != nil {
			return err
		}
	}
	err = d.dir.Write(&record)
	if errors.Is(err, fs.ErrNotExist) {
		// The record was removed while the host ran.
		record.Sequence = 0
		err = d.dir.Write(&record)
	}
	if err != nil {
		return fmt.Errorf("record the stop: %w", err)
	}
	d.record = record
	if record.Position.Epoch > 0 {
		d.cfg.Meter.NoteData(d.ref, record.Bytes)
		// If this fails, the position goes with the next batch.
		_ = d.noteSaved(ctx, batchDelay, state.Saved{Host: d.ref, At: record.Position})
	}
	d.Release()
	d.compactIfDue(d.ref, stopRounds)
	return nil
}

func (d *Data) detach() {
	if attached := d.replica.Swap(nil); attached != nil {
		attached.Abandon()
	}
}
