package cluster

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"torpor/internal/core/state"
	"torpor/internal/network/codec"
)

// fsm applies commands and publishes the result. Its only other effect is on the mark.
type fsm struct {
	current  atomic.Pointer[state.State]
	watchers watchers
	applied  *appliedMark
	// broken is set by an entry that cannot be read. To skip it would leave this
	// replica silently different from the others, so nothing more is applied.
	broken atomic.Pointer[error]
	failed chan error
	// snapshotted is signalled when a snapshot has been taken.
	snapshotted chan struct{}
	metrics     *metrics
}

func newFSM(m *metrics) *fsm {
	f := &fsm{failed: make(chan error, 1), snapshotted: make(chan struct{}, 1), metrics: m}
	f.current.Store(&state.State{})
	return f
}

func (f *fsm) fail(err error) {
	if f.broken.CompareAndSwap(nil, &err) {
		f.failed <- err
		f.watchers.publish(state.Changes{}, false)
	}
}

func (f *fsm) err() error {
	if err := f.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// Apply returns the command's error, or nil.
func (f *fsm) Apply(logged *raft.Log) any { return f.ApplyBatch([]*raft.Log{logged})[0] }

// ApplyBatch notifies the watchers once for the batch, since each of them would otherwise wake for every entry.
func (f *fsm) ApplyBatch(batch []*raft.Log) []any {
	f.applied.raise(batch[len(batch)-1].Index)
	var all state.Changes
	outcomes := make([]any, len(batch))
	for i, logged := range batch {
		if logged.Type != raft.LogCommand {
			continue
		}
		changes, err := f.apply(logged)
		all = state.Changes{Hosts: append(all.Hosts, changes.Hosts...), Apps: append(all.Apps, changes.Apps...), Nodes: all.Nodes || changes.Nodes}
		outcomes[i] = err
	}
	f.watchers.publish(all, false)
	return outcomes
}

func (f *fsm) apply(logged *raft.Log) (state.Changes, error) {
	entry, err := codec.DecodeEntry(logged.Data)
	if err != nil {
		f.fail(fmt.Errorf("entry %d of the Raft log: %w", logged.Index, err))
	}
	if err := f.err(); err != nil {
		// The command is in the log, where a node that can read the entry will apply it.
		return state.Changes{}, unconfirmed(err)
	}
	next, changes, err := f.current.Load().ApplyOnce(logged.Index, entry.Time, entry.Call, entry.Command)
	f.current.Store(next)
	return changes, err
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{f.current.Load(), f.snapshotted, f.metrics}, f.err()
}

// Restore publishes nothing unless the whole snapshot was read.
func (f *fsm) Restore(r io.ReadCloser) error {
	restored, err := codec.ReadSnapshot(r)
	if err != nil {
		if errors.Is(err, codec.ErrNewer) {
			f.fail(fmt.Errorf("the Raft snapshot: %w", err))
		}
		return err
	}
	f.current.Store(restored)
	f.watchers.publish(state.Changes{}, true)
	return nil
}
