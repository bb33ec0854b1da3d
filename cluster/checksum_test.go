package cluster

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

type bothStores interface {
	raft.LogStore
	raft.StableStore
	Close() error
}

func sampleEntry(index uint64) *raft.Log {
	return &raft.Log{Index: index, Term: 7, Type: raft.LogBarrier, Data: []byte("some data")}
}

// writeSample does what a run of Raft does: it writes the term, a vote and an entry.
func writeSample(t *testing.T, store bothStores, index uint64) {
	entry := sampleEntry(index)
	check(t, errors.Join(store.SetUint64([]byte(keyTerm), 7), store.SetUint64([]byte(keyVoteTerm), 7),
		store.Set([]byte(keyVote), []byte("n2")), store.StoreLog(entry), store.Close()))
	if entry.Extensions != nil {
		t.Fatal("the checksum is in the entry that Raft sends to its peers")
	}
}

func hasSample(t *testing.T, store *checkedStore, entries uint64) bool {
	defer func() { check(t, store.Close()) }()
	term, _ := store.GetUint64([]byte(keyTerm))
	voteTerm, _ := store.GetUint64([]byte(keyVoteTerm))
	vote, _ := store.Get([]byte(keyVote))
	for index := uint64(1); index <= entries; index++ {
		var entry raft.Log
		err := store.GetLog(index, &entry)
		entry.AppendedAt = sampleEntry(index).AppendedAt
		if err != nil || !reflect.DeepEqual(&entry, sampleEntry(index)) {
			return false
		}
	}
	return term == 7 && voteTerm == 7 && string(vote) == "n2"
}

func TestWhatAProgramWithoutChecksumsWroteGetsThemEvenAfterADowngrade(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for index := uint64(1); index <= 2; index++ {
		plain, err := raftboltdb.NewBoltStore(filepath.Join(dir, "log.db"))
		check(t, err)
		writeSample(t, plain, index)
		store, err := openLog(dir)
		check(t, err)
		if !hasSample(t, store, index) {
			t.Fatalf("run %d is not read back", index)
		}
	}
}

func TestAFlippedBitInAnEntryTheTermOrTheVoteIsRefusedOrChangesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "log.db")
	store, err := openLog(dir)
	check(t, err)
	writeSample(t, store, 1)
	sound, err := os.ReadFile(path)
	check(t, err)
	// Both buckets are small enough to lie in the root page, and only its newest copy has the entry.
	data := bytes.Index(sound, sampleEntry(1).Data)
	first := bytes.LastIndex(sound[:data], []byte(keyTerm))
	last := data + bytes.Index(sound[data:], []byte("Type")) + len("Type")
	refused := 0
	for at := first; at <= last; at++ {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1
		check(t, os.WriteFile(path, flipped, 0o600))
		store, err := openLog(dir)
		if errors.Is(err, ErrDamaged) {
			refused++
			continue
		}
		check(t, err)
		// A count of zero entries is a log cut short, which no checksum shows.
		empty := at == bytes.LastIndex(sound[:data], []byte("logs"))+len("logs")+26
		if !hasSample(t, store, 1) && !empty {
			t.Errorf("a flip after %q goes unseen", sound[at-16:at])
		}
	}
	if refused < (last-first)/2 {
		t.Errorf("only %d of %d flips were refused", refused, last-first)
	}
}

func TestASnapshotWhoseVotersAreDamagedIsRefused(t *testing.T) {
	m := founded(t)
	path := filepath.Join(m.compact(), "meta.json")
	m.stop()
	meta, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.ReplaceAll(meta, []byte(`"n1"`), []byte(`"n3"`)), 0o600))
	err = m.restart()
	if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), filepath.Dir(path)) {
		t.Fatalf("got %v, want a refusal that names the snapshot", err)
	}
}

func TestALogThatLacksItsNewestEntriesIsRefused(t *testing.T) {
	m := founded(t)
	m.stop()
	path := filepath.Join(m.dir, "log.db")
	older, err := os.ReadFile(path)
	check(t, err)
	check(t, m.restart())
	m.raiseFences()
	m.stop()
	newest, err := os.ReadFile(path)
	check(t, err)
	// Bolt begins with two headers, a page each, and falls back to one if the other is damaged.
	fallsBack := 0
	for _, header := range []int{0, os.Getpagesize()} {
		flipped := slices.Clone(newest)
		flipped[header+64] ^= 1
		check(t, os.WriteFile(path, flipped, 0o600))
		if errors.Is(Check(m.dir), ErrDamaged) {
			fallsBack++
		}
	}
	if fallsBack != 1 {
		t.Errorf("damage to %d headers was refused, want only that to the newer", fallsBack)
	}
	for name, content := range map[string][]byte{"an older copy": older, "an empty file": nil} {
		check(t, os.WriteFile(path, content, 0o600))
		if err := m.restart(); !errors.Is(err, ErrDamaged) {
			t.Fatalf("%s: got %v, want a refusal", name, err)
		}
	}
	check(t, os.WriteFile(path, newest, 0o600))
	check(t, m.restart())
	m.stop()
	check(t, os.WriteFile(filepath.Join(m.dir, appliedFile), []byte("torn by a crash!"), 0o600))
	check(t, m.restart())
}
