package cluster

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"torpor/cluster/internal/codec"
	"torpor/internal/core/state"
)

// fsm applies commands and publishes the result. It starts nothing.
type fsm struct {
	current  atomic.Pointer[state.State]
	watchers watchers
	// broken is set by an entry that cannot be read. To skip it would leave this
	// replica silently different from the others, so nothing more is applied.
	broken atomic.Pointer[error]
	failed chan error
}

// applied is what Apply hands back to the proposer.
type applied struct {
	state *state.State
	err   error
}

func newFSM() *fsm {
	f := &fsm{failed: make(chan error, 1)}
	f.current.Store(&state.State{})
	return f
}

func (f *fsm) fail(err error) {
	if f.broken.CompareAndSwap(nil, &err) {
		f.failed <- err
	}
}

func (f *fsm) err() error {
	if err := f.broken.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *fsm) Apply(entry *raft.Log) any {
	cmd, at, err := codec.DecodeEntry(entry.Data)
	if err != nil {
		f.fail(fmt.Errorf("entry %d of the Raft log: %w", entry.Index, err))
	}
	if err := f.err(); err != nil {
		// The command is in the log, where a node that can read on will apply it.
		return applied{state: f.current.Load(), err: unconfirmed(err)}
	}
	next, changes, err := f.current.Load().Apply(entry.Index, at, cmd)
	f.current.Store(next)
	f.watchers.publish(changes, false)
	return applied{state: next, err: err}
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{f.current.Load()}, f.err()
}

// Restore publishes nothing unless the whole snapshot was read.
func (f *fsm) Restore(r io.ReadCloser) error {
	restored, err := codec.ReadSnapshot(r)
	if err != nil {
		if isNewer(err) {
			f.fail(fmt.Errorf("the Raft snapshot: %w", err))
		}
		return err
	}
	f.current.Store(restored)
	f.watchers.publish(state.Changes{}, true)
	return nil
}

type snapshot struct{ state *state.State }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := codec.WriteSnapshot(sink, s.state); err != nil {
		_ = sink.Cancel() // Raft cancels again, and reports err
		return err
	}
	return sink.Close()
}

func (snapshot) Release() {}
