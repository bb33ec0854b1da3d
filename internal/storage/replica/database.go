package replica

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/benbjohnson/litestream"
	"github.com/superfly/ltx"

	"torpor/internal/storage/history"
)

const (
	// busyTimeout is short because requests are held back while it runs.
	busyTimeout = 200 * time.Millisecond
	// never is a page count at which Litestream's own checkpoints do not fire.
	// They would take the write lock in the middle of the app's transactions.
	never = 1 << 30
)

// database is a SQLite file that Litestream is attached to. Litestream turns
// its commits into local segments, and rounds upload those with all else that
// changed. No call on it gets a context that can end: that would drop its read lock.
type database struct {
	path, abs string
	chain     string
	// db is nil from a wake until the first commit. Meanwhile the locks let the
	// WAL only grow, so that nothing is missed, and resting is what is saved.
	db      *litestream.DB
	resting *file
	// These stay open as long as db is, since closing any descriptor of a file
	// drops all of the process's POSIX locks on it.
	main, wal, shm *os.File
	// written and sample are the main file as Litestream left it. Nobody else may write to it.
	written stamp
	sample  uint32

	// txid is the last segment, and header its header.
	txid   uint64
	header ltx.Header
	// dropped is the last segment that has been removed from the local disk.
	dropped      uint64
	checkpointAt int64
	// missedLull is true if the last checkpoint that was due found the app busy.
	missedLull bool
	// blocking is true if the last poll found the app in a checkpoint.
	blocking bool

	seen sightings
}

// errDetached says that a database has become a plain file.
var errDetached = errors.New("detached")

// sync captures the commits made so far.
func (r *Replica) sync(d *database) (*file, error) {
	if d.db == nil {
		return r.rouse(d)
	}
	if err := d.db.Sync(context.Background()); err != nil {
		return nil, fmt.Errorf("read the commits of %s: %w", d.path, err)
	}
	return d.describe()
}

// rouse opens Litestream on a resting database, unless there is nothing to read.
func (r *Replica) rouse(d *database) (*file, error) {
	f, err := d.stat()
	if err != nil {
		return nil, err
	}
	if !r.seen(d).walWritten && f.WAL.sameContent(d.resting.WAL) {
		f.TXID, f.Size = d.resting.TXID, d.resting.Size
		return f, nil
	}
	err = r.openLitestream(d)
	if !r.intact(d) {
		// Litestream goes by paths, so it may have put the old WAL and a new file together.
		r.amend(d, func(seen *sightings) { seen.usedAfterMove = true })
		if err := r.retire(d); err != nil {
			return nil, err
		}
		r.touch(d.path, d.path+walSuffix, d.path+shmSuffix)
		r.rescan()
		return nil, errDetached
	}
	if err != nil {
		r.detach(d)
		return nil, errDetached
	}
	return d.describe()
}

func (d *database) describe() (*file, error) {
	if err := d.readHeader(); err != nil {
		return nil, err
	}
	f, err := d.stat()
	if err == nil {
		f.TXID, f.Size = d.txid, int64(d.header.Commit)*int64(d.header.PageSize)
	}
	return f, err
}

func (d *database) stat() (*file, error) {
	main, err := d.main.Stat()
	if err != nil {
		return nil, err
	}
	wal, err := d.wal.Stat()
	if err != nil {
		return nil, err
	}
	f := describe(history.Database, main)
	f.Chain, f.WAL = d.chain, stampOf(wal)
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
	d.header, _, err = ltx.PeekHeader(segment)
	if err == nil {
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
		_ = os.Remove(d.segment(d.dropped)) // one left behind only takes space until the next epoch
	}
}

// closeLitestream ends Litestream's connections and leaves the files as they
// are: the lock keeps SQLite from checkpointing and deleting the WAL, and the
// ended context keeps Litestream from touching whatever the paths now lead to.
func (d *database) closeLitestream() {
	if d.db == nil {
		return
	}
	ended, end := context.WithCancel(context.Background())
	end()
	_ = d.db.Close(ended) // what counts as saved is decided by rounds alone
	d.db = nil
}

func (d *database) close() {
	d.closeLitestream()
	for _, f := range []*os.File{d.main, d.wal, d.shm} {
		if f != nil {
			_ = f.Close()
		}
	}
}
