package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"

	"torpor/internal/machine/disk"
)

// checkedSnapshots adds a checksum of each snapshot's meta.json, which has its
// index, its term and the voters. Raft's own checksum covers only the state.
type checkedSnapshots struct {
	raft.SnapshotStore
	dir string
}

func openSnapshots(dir string, conf *raft.Config) (raft.SnapshotStore, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, conf.Logger)
	return checkedSnapshots{files, filepath.Join(dir, "snapshots")}, err
}

func (s checkedSnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		return nil, err
	}
	return checkedSink{sink, filepath.Join(s.dir, sink.ID())}, nil
}

type checkedSink struct {
	raft.SnapshotSink
	folder string
}

func (s checkedSink) Close() error {
	err := s.SnapshotSink.Close()
	if err != nil {
		return err
	}
	return checkSnapshot(s.folder)
}

// checkSnapshot compares a snapshot's meta.json with its checksum, or writes the checksum if there is none.
func checkSnapshot(folder string) error {
	meta, err := os.ReadFile(filepath.Join(folder, "meta.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Raft ignores such a folder, which it leaves if it is killed while it removes one
	}
	if err != nil {
		return err
	}
	sumPath := filepath.Join(folder, "meta.crc")
	sum, err := os.ReadFile(sumPath)
	if errors.Is(err, fs.ErrNotExist) {
		return disk.WriteFile(sumPath, checksum(meta), 0o600)
	}
	if err == nil && !bytes.Equal(sum, checksum(meta)) {
		return fmt.Errorf("the Raft snapshot %s is %w: the checksum of its meta.json does not match", folder, ErrDamaged)
	}
	return err
}

// checkSnapshots returns the number of snapshots in a Raft folder.
func checkSnapshots(dir string) (int, error) {
	folders, err := os.ReadDir(filepath.Join(dir, "snapshots"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	for _, folder := range folders {
		if folder.IsDir() && !strings.HasSuffix(folder.Name(), ".tmp") {
			err = errors.Join(err, checkSnapshot(filepath.Join(dir, "snapshots", folder.Name())))
		}
	}
	return len(folders), err
}
