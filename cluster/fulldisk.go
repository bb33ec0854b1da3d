package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"torpor/internal/machine/disk"
	"torpor/internal/machine/wait"
)

// fullDiskRetry is the pause between attempts to store a term or a vote on a full disk.
const fullDiskRetry = 100 * time.Millisecond

// ballastedStore lets Raft go on writing when something else has filled the disk.
type ballastedStore struct {
	*checkedStore
	ballast *disk.Ballast
	// closing ends a wait for disk space. started is set once Raft runs; before that, a full disk fails the start.
	closing context.Context
	started atomic.Bool
	// failure is the error of the latest write.
	failure atomic.Pointer[error]
}

// write repeats a transaction for as long as giving up ballast may help it.
func (s *ballastedStore) write(transaction func() error) error {
	err := transaction()
	for errors.Is(err, syscall.ENOSPC) && s.ballast.GiveUp() {
		err = transaction()
	}
	if err != nil {
		s.failure.Store(&err)
		return err
	}
	s.failure.Store(nil)
	s.ballast.Refill()
	return nil
}

// writeUntilItFits also waits for disk space, because Raft panics if it cannot store its term.
func (s *ballastedStore) writeUntilItFits(transaction func() error) error {
	for {
		err := s.write(transaction)
		if !errors.Is(err, syscall.ENOSPC) || !s.started.Load() || wait.Sleep(s.closing, fullDiskRetry) != nil {
			return err
		}
	}
}

func (s *ballastedStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *ballastedStore) StoreLogs(entries []*raft.Log) error {
	return s.write(func() error { return s.checkedStore.StoreLogs(entries) })
}

func (s *ballastedStore) DeleteRange(first, last uint64) error {
	return s.write(func() error { return s.checkedStore.DeleteRange(first, last) })
}

func (s *ballastedStore) Set(key, value []byte) error {
	return s.writeUntilItFits(func() error { return s.checkedStore.Set(key, value) })
}

func (s *ballastedStore) SetUint64(key []byte, value uint64) error { return s.Set(key, number(value)) }

func (s *ballastedStore) Close() error {
	s.ballast.Close()
	return s.checkedStore.Close()
}

// CanWrite returns the error of the latest write to this node's log, if that failed.
func (n *Node) CanWrite() error {
	if err := n.store.failure.Load(); err != nil {
		return fmt.Errorf("the node cannot write its Raft log: %w", *err)
	}
	return nil
}
