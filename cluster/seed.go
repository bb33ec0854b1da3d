package cluster

import (
	"errors"
	"log/slog"

	"github.com/hashicorp/raft"

	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
)

// Seed fills the empty folder dir with a cluster whose one voter is id, and whose state is s.
func Seed(dir, id string, s *state.State) (err error) {
	store, err := openLog(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	conf := raftConfig(Config{SnapshotEvery: 1, Log: slog.New(slog.DiscardHandler)}, id)
	snapshots, err := openSnapshots(dir, conf)
	if err != nil {
		return err
	}
	_, transport := raft.NewInmemTransport(raft.ServerAddress(id))
	if err := raft.BootstrapCluster(conf, store, store, snapshots, transport, singleVoter(id)); err != nil {
		return err
	}
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, singleVoter(id), 1, transport)
	if err != nil {
		return err
	}
	// Without the first entry, a node that joins is sent the snapshot and not a log that lacks it.
	return errors.Join(writeSnapshot(sink, s), store.DeleteRange(1, 1), disk.SyncDir(dir))
}

func singleVoter(id string) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}}
}
