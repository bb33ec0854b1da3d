package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/benbjohnson/litestream"
)

// noClient satisfies Open, which asks for a client that nothing here calls.
type noClient struct{ litestream.ReplicaClient }

func (r *Replica) chainDir(chain string) string { return filepath.Join(r.opts.Work, "chains", chain) }

func (r *Replica) newDatabase(path, chain string) *database {
	return &database{path: path, abs: r.abs(path), chain: chain, checkpointAt: checkpointBytes}
}

// attach starts a chain with a full copy.
func (r *Replica) attach(path, chain string) (_ *database, err error) {
	d := r.newDatabase(path, chain)
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	d.main, err = r.root.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := r.openLitestream(d); err != nil {
		return nil, err
	}
	if err := errors.Join(d.keepWAL(), r.guard(d)); err != nil {
		return nil, err
	}
	return d, d.checkCopy()
}

// reattach goes on with a saved chain. It only takes the locks, so that a wake is quick.
func (r *Replica) reattach(path string, saved *file) (_ *database, err error) {
	if !r.allowed(path) {
		return nil, errors.New("it must be saved as a plain file")
	}
	d := r.newDatabase(path, saved.Chain)
	d.resting, d.dropped = saved, saved.TXID-1
	d.main, err = r.root.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		err = errors.Join(d.keepWAL(), r.makeIndex(d), r.guard(d))
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// makeIndex has SQLite make a missing -shm file, so that it gets the right owner and mode.
func (r *Replica) makeIndex(d *database) error {
	if r.exists(d.path + shmSuffix) {
		return nil
	}
	err := r.openLitestream(d)
	// Its events must not look like a replacement.
	r.opts.Hub.Drain()
	return err
}

func (r *Replica) guard(d *database) (err error) {
	d.wal, err = r.root.Open(d.path + walSuffix)
	if err != nil {
		return err
	}
	d.shm, err = r.root.Open(d.path + shmSuffix)
	if err != nil {
		return err
	}
	return d.guardMain()
}

// openLitestream ends with the first sync.
func (r *Replica) openLitestream(d *database) error {
	d.db = litestream.NewDB(d.abs)
	d.db.SetMetaPath(r.chainDir(d.chain))
	d.db.SetLogger(slog.New(slog.DiscardHandler))
	d.db.MonitorInterval, d.db.CheckpointInterval, d.db.BusyTimeout = 0, 0, busyTimeout
	d.db.MinCheckpointPageN, d.db.TruncatePageN, d.db.MaxSyncWALBytes = never, never, 0
	d.db.Replica = &litestream.Replica{Client: noClient{}}
	err := d.db.Open()
	d.db.Replica = nil
	if err == nil {
		err = d.readHeader()
	}
	if err == nil && d.resting != nil && (d.txid != d.resting.TXID || d.walBytes() > d.resting.WAL.Size) {
		err = errors.New("its local segments do not end with the saved one")
	}
	if err != nil {
		return err
	}
	return d.db.Sync(context.Background())
}

// checkCopy refuses a first copy during which the app restarted the WAL.
// Litestream's read lock allows that if every frame was checkpointed, and the
// copy then has other pages than it meant to read.
func (d *database) checkCopy() error {
	header := make([]byte, litestream.WALHeaderSize)
	if _, err := d.wal.ReadAt(header, 0); err != nil {
		return err
	}
	if err := d.readHeader(); err != nil {
		return err
	}
	if binary.BigEndian.Uint32(header[16:]) != d.header.WALSalt1 || binary.BigEndian.Uint32(header[20:]) != d.header.WALSalt2 {
		return errors.New("the WAL was restarted during the copy")
	}
	return nil
}

func (r *Replica) attached() []*database {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []*database
	for _, path := range sortedKeys(r.databases) {
		all = append(all, r.databases[path])
	}
	return all
}

func (r *Replica) database(path string) *database {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.databases[path]
}

// isLocked reports whether info is a file that the daemon has SQLite's locks on.
func (r *Replica) isLocked(info fs.FileInfo) bool {
	return slices.ContainsFunc(r.attached(), func(db *database) bool { return isOpen(info, db.main) || isOpen(info, db.shm) })
}
