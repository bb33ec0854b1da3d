package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// unsummed is the part of a log that a program without checksums wrote.
type unsummed struct {
	entries []*raft.Log
	values  map[string][]byte
}

// inspectLog reads a whole log without changing it, and fails at the first damage.
//
// Raft writes its term at every start. So a term with no checksum shows that a
// program without checksums ran last, and only then may anything else lack one.
func inspectLog(path string) (found unsummed, err error) {
	// Bolt trusts its pages, and follows a damaged offset out of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		reason := recover()
		if reason != nil {
			err = fmt.Errorf("a page of the Raft log is %w: %v", ErrDamaged, reason)
		}
	}()
	readOnly := &bbolt.Options{Timeout: time.Second, ReadOnly: true}
	indexes, values, err := listLog(path, readOnly)
	if err != nil {
		return found, err
	}
	term, hasTerm := values[keyTerm]
	if !hasTerm && len(indexes) > 0 {
		return found, fmt.Errorf("the Raft log is %w: it has entries and no term", ErrDamaged)
	}
	mayLack := len(term) == numberSize
	found.values = map[string][]byte{}
	for key, stored := range values {
		_, err := checkedValue([]byte(key), stored)
		if err == nil {
			continue
		}
		wellFormed := key == keyVote || len(stored) == numberSize
		if !mayLack || !wellFormed {
			return found, err
		}
		found.values[key] = stored
	}
	if len(indexes) == 0 {
		return found, nil
	}
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: readOnly})
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	for _, index := range indexes {
		var entry raft.Log
		summed, err := readEntry(store, index, &entry, mayLack)
		if errors.Is(err, raft.ErrLogNotFound) {
			return found, fmt.Errorf("entry %d of the Raft log is %w: it is out of order", index, ErrDamaged)
		}
		if err != nil {
			return found, err
		}
		if !summed {
			found.entries = append(found.entries, &entry)
		}
	}
	return found, nil
}

// listLog returns the entries' indexes, and the term and the vote as they are stored.
// It refuses an unknown name, since what is stored under a damaged name would seem never to have been written.
func listLog(path string, options *bbolt.Options) (indexes []uint64, values map[string][]byte, err error) {
	db, err := bbolt.Open(path, 0o600, options)
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) {
		return nil, nil, fmt.Errorf("the header of the Raft log is %w: %w", ErrDamaged, err)
	}
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	values = map[string][]byte{}
	err = db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error {
				switch {
				case string(name) == "logs" && len(key) == numberSize:
					indexes = append(indexes, binary.BigEndian.Uint64(key))
				case string(name) == "conf" && slices.Contains([]string{keyTerm, keyVoteTerm, keyVote}, string(key)):
					values[string(key)] = slices.Clone(value)
				default:
					// The key is not quoted: after a damaged offset it may be any of the daemon's memory.
					return fmt.Errorf("the Raft log is %w: it has a key that is neither an entry's, the term's nor the vote's", ErrDamaged)
				}
				return nil
			})
		})
	})
	return indexes, values, err
}

// addChecksums writes the term last, so that after a crash the next start does the rest.
func (s *checkedStore) addChecksums(to unsummed) error {
	for entries := range slices.Chunk(to.entries, cachedEntries) {
		err := s.StoreLogs(entries)
		if err != nil {
			return err
		}
	}
	for _, key := range []string{keyVote, keyVoteTerm, keyTerm} {
		value, lacks := to.values[key]
		if !lacks {
			continue
		}
		err := s.Set([]byte(key), value)
		if err != nil {
			return err
		}
	}
	return nil
}
