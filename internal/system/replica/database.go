package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/benbjohnson/litestream"
	"github.com/superfly/ltx"

	"torpor/internal/system/history"
)

const (
	// busyTimeout is short because requests are held back while it runs.
	busyTimeout = 200 * time.Millisecond
	// never is a page count at which Litestream's own checkpoints do not fire.
	// They would take the write lock in the middle of the app's transactions.
	never = 1 << 30
	// lightBytes bounds the WAL and the last segment of a sleeping database,
	// because a wake reads both.
	lightBytes = 128 << 10
)

// database is a SQLite file that Litestream is attached to. Litestream turns
// its commits into local segments, and rounds upload those with all else that
// changed. No call on it gets a context that can end: that would drop its read lock.
type database struct {
	path  string
	chain string
	db    *litestream.DB
	// These stay open as long as db is, since closing any descriptor of a file
	// drops all of the process's POSIX locks on it.
	main, wal, shm *os.File
	// written is the main file as Litestream left it. Nobody else may write to it.
	written stamp

	// txid is the last segment, and header its header.
	txid   uint64
	header ltx.Header
	// dropped is the last segment that has been removed from the local disk.
	dropped      uint64
	checkpointAt int64

	// The watcher sets these, under the replica's mu.
	moved, walRemoved, shmRemoved, usedAfterMove bool
}

// noClient satisfies Open, which asks for a client that nothing here calls.
type noClient struct{ litestream.ReplicaClient }

func (r *Replica) chainDir(chain string) string { return filepath.Join(r.opts.Work, "chains", chain) }

// attach goes on with the segments of a chain, or starts one with a full copy.
func (r *Replica) attach(path, chain string) (_ *database, err error) {
	d := &database{path: path, chain: chain, db: litestream.NewDB(r.abs(path)), checkpointAt: checkpointBytes}
	defer func() {
		if err != nil {
			d.close()
		}
	}()
	d.db.SetMetaPath(r.chainDir(chain))
	d.db.SetLogger(slog.New(slog.DiscardHandler))
	d.db.MonitorInterval, d.db.CheckpointInterval, d.db.BusyTimeout = 0, 0, busyTimeout
	d.db.MinCheckpointPageN, d.db.TruncatePageN, d.db.MaxSyncWALBytes = never, never, 0
	d.db.Replica = &litestream.Replica{Client: noClient{}}
	err = d.db.Open()
	d.db.Replica = nil
	if err != nil {
		return nil, err
	}
	if d.main, err = r.root.OpenFile(path, os.O_RDWR, 0); err != nil {
		return nil, err
	}
	if err := d.db.Sync(context.Background()); err != nil {
		return nil, err
	}
	if d.wal, err = r.root.Open(path + walSuffix); err != nil {
		return nil, err
	}
	if d.shm, err = r.root.Open(path + shmSuffix); err != nil {
		return nil, err
	}
	return d, d.guardMain()
}

// sync captures the commits made so far.
func (d *database) sync() (*file, error) {
	if err := d.db.Sync(context.Background()); err != nil {
		return nil, fmt.Errorf("read the commits of %s: %w", d.path, err)
	}
	return d.describe()
}

func (d *database) describe() (*file, error) {
	if err := d.readHeader(); err != nil {
		return nil, err
	}
	main, err := d.main.Stat()
	if err != nil {
		return nil, err
	}
	wal, err := d.wal.Stat()
	if err != nil {
		return nil, err
	}
	f := describe(history.Database, main)
	f.Chain, f.TXID, f.WAL, f.Size = d.chain, d.txid, stampOf(wal), int64(d.header.Commit)*int64(d.header.PageSize)
	return f, nil
}

func (d *database) readHeader() error {
	position, err := d.db.Pos()
	if err != nil || uint64(position.TXID) == d.txid {
		return err
	}
	segment, err := os.Open(d.segment(uint64(position.TXID)))
	if err != nil {
		return err
	}
	defer func() { _ = segment.Close() }()
	if d.header, _, err = ltx.PeekHeader(segment); err == nil {
		d.txid = uint64(position.TXID)
	}
	return err
}

func (d *database) segment(txid uint64) string {
	return d.db.LTXPath(0, ltx.TXID(txid), ltx.TXID(txid))
}

// walBytes is the part of the WAL that is in use, which its size does not tell.
func (d *database) walBytes() int64 { return d.header.WALOffset + d.header.WALSize }

// dropSaved removes uploaded segments but the last, from which Litestream goes on.
func (d *database) dropSaved(saved *file) {
	for saved != nil && saved.Chain == d.chain && d.dropped+1 < saved.TXID {
		d.dropped++
		_ = os.Remove(d.segment(d.dropped)) // one left behind only takes room until the next epoch
	}
}

func (d *database) checkpoint() error {
	if err := d.unguardMain(); err != nil {
		return err
	}
	err := d.db.Checkpoint(context.Background(), litestream.CheckpointModePassive)
	return errors.Join(err, d.guardMain(), d.readHeader())
}

// lighten prepares a quick wake.
func (d *database) lighten() error {
	if !d.intact() {
		return nil
	}
	if _, err := d.sync(); err != nil {
		return err
	}
	if d.walBytes() > lightBytes {
		return d.checkpoint()
	}
	if info, err := os.Stat(d.segment(d.txid)); err != nil || info.Size() <= lightBytes {
		return err
	}
	_, err := d.db.SQLDB().Exec(`INSERT INTO _litestream_seq (id, seq) VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET seq = seq + 1`)
	return err
}

// intact reports whether the paths still lead to the files that were attached.
func (d *database) intact() bool {
	main, err := d.main.Stat()
	return err == nil && d.written.sameContent(stampOf(main)) &&
		leadsTo(d.db.Path(), d.main) && leadsTo(d.db.Path()+walSuffix, d.wal) && leadsTo(d.db.Path()+shmSuffix, d.shm)
}

func leadsTo(path string, open *os.File) bool {
	info, err := os.Lstat(path)
	return err == nil && isOpen(info, open)
}

func isOpen(info fs.FileInfo, open *os.File) bool {
	held, err := open.Stat()
	return err == nil && os.SameFile(info, held)
}

// closeLitestream ends Litestream's connections and leaves the files as they
// are: the lock keeps SQLite from checkpointing and deleting the WAL, and the
// ended context keeps Litestream from touching whatever the paths now lead to.
func (d *database) closeLitestream() {
	if d.shm != nil {
		_ = d.keepWAL() // without it the next wake only uploads a full copy
	}
	ended, end := context.WithCancel(context.Background())
	end()
	_ = d.db.Close(ended) // what counts as saved is decided by rounds alone
}

func (d *database) close() {
	d.closeLitestream()
	for _, f := range []*os.File{d.main, d.wal, d.shm} {
		if f != nil {
			_ = f.Close()
		}
	}
}
