package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"slices"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// ErrDamaged marks an error about a part of the Raft folder that is not as it was written.
var ErrDamaged = errors.New("damaged")

// The keys under which Raft stores its term and its vote.
const (
	keyTerm     = "CurrentTerm"
	keyVoteTerm = "LastVoteTerm"
	keyVote     = "LastVoteCand"
)

const numberSize = 8

var crcTable = crc64.MakeTable(crc64.ECMA)

func checksum(parts ...[]byte) []byte {
	hash := crc64.New(crcTable)
	for _, part := range parts {
		_, _ = hash.Write(part) // a hash takes every write
	}
	return hash.Sum(nil)
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func entryChecksum(entry *raft.Log) []byte {
	return checksum(number(entry.Index), number(entry.Term), []byte{byte(entry.Type)}, entry.Data)
}

// checkedStore stores a checksum with each log entry, in its Extensions, and
// after the term and the vote. Raft never sees one, so none is sent to a peer.
type checkedStore struct {
	*raftboltdb.BoltStore
	// onDamage is told of each damaged entry that is read.
	onDamage func(error)
}

func (s *checkedStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *checkedStore) StoreLogs(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		stored := *entry
		stored.Extensions = entryChecksum(entry)
		summed[i] = &stored
	}
	return s.BoltStore.StoreLogs(summed)
}

func (s *checkedStore) GetLog(index uint64, entry *raft.Log) error {
	_, err := readEntry(s.BoltStore, index, entry, false)
	if errors.Is(err, ErrDamaged) && s.onDamage != nil {
		s.onDamage(err)
	}
	return err
}

// readEntry reports whether the entry has a checksum. To have none is damage, unless mayLack is set.
func readEntry(store *raftboltdb.BoltStore, index uint64, entry *raft.Log, mayLack bool) (summed bool, err error) {
	// The decoder leaves alone a field whose name is damaged, so it must start empty.
	*entry = raft.Log{}
	err = store.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return false, err
	}
	if err != nil {
		return false, fmt.Errorf("entry %d of the Raft log is %w: %w", index, ErrDamaged, err)
	}
	sum := entry.Extensions
	entry.Extensions = nil
	switch {
	case entry.Index != index:
		return false, fmt.Errorf("entry %d of the Raft log is %w: it has the index %d", index, ErrDamaged, entry.Index)
	case len(sum) == 0 && mayLack:
		return false, nil
	case !bytes.Equal(sum, entryChecksum(entry)):
		return false, fmt.Errorf("entry %d of the Raft log is %w: its checksum does not match", index, ErrDamaged)
	}
	return true, nil
}

func (s *checkedStore) Set(key, value []byte) error {
	return s.BoltStore.Set(key, slices.Concat(value, checksum(key, value)))
}

func (s *checkedStore) Get(key []byte) ([]byte, error) {
	stored, err := s.BoltStore.Get(key)
	if err != nil {
		return nil, err
	}
	return checkedValue(key, stored)
}

func checkedValue(key, stored []byte) ([]byte, error) {
	value := stored[:max(len(stored)-crc64.Size, 0)]
	if !bytes.Equal(stored[len(value):], checksum(key, value)) {
		return nil, fmt.Errorf("the value %s of the Raft log is %w: its checksum does not match", key, ErrDamaged)
	}
	return value, nil
}

func (s *checkedStore) SetUint64(key []byte, value uint64) error { return s.Set(key, number(value)) }

func (s *checkedStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}
