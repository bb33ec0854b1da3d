package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/benbjohnson/litestream"

	"torpor/internal/system/disk"
)

// moveGrace is how long an app has to take a database's -wal file along with it.
const moveGrace = 100 * time.Millisecond

// retire detaches a database whose files were replaced, moved or removed.
//
// An app that has closed its database expects no -wal file, but Litestream's
// connection keeps one. If the app leaves it behind, its commits belong in the
// old main file, and must never be read as part of a new one.
func (r *Replica) retire(db *database) error {
	path := db.db.Path()
	for began := time.Now(); r.freezer != nil && leadsTo(path+walSuffix, db.wal) && time.Since(began) < moveGrace; {
		time.Sleep(time.Millisecond)
	}
	r.opts.Hub.Drain()
	r.mu.Lock()
	misread := db.usedAfterMove
	delete(r.databases, db.path)
	r.mu.Unlock()

	db.closeLitestream()
	main, err := db.main.Stat()
	err = errors.Join(err, db.dropKeep())
	overwritten := err == nil && !db.written.sameContent(stampOf(main))
	replaced := overwritten || r.exists(db.path) && !leadsTo(path, db.main)
	inUse := heldElsewhere(db.shm, openByte, 1)
	misread = replaced && (misread || inUse && leadsTo(path+shmSuffix, db.shm))
	if err == nil && !overwritten && !inUse && !misread && leadsTo(path+walSuffix, db.wal) && main.Sys().(*syscall.Stat_t).Nlink > 0 {
		misread = heldElsewhere(db.main, sharedStart, sharedSize)
		err = db.backfill()
	}
	if err == nil && (replaced || !inUse) {
		err = errors.Join(removeIfSame(path+walSuffix, db.wal), removeIfSame(path+shmSuffix, db.shm))
	}
	// The lock on the -shm file goes on guarding the main file until the app is gone.
	if misread {
		r.parked = append(r.parked, db.shm)
		db.shm = nil
		r.leaveUntouched(db.path)
		r.fail(fmt.Errorf("the app replaced or renamed %s and opened it while its old -wal file was in the way; "+
			"it restarts, and that file is left untouched from now on", db.path))
	}
	db.close()
	_ = disk.RemoveAll(r.chainDir(db.chain)) // the next epoch clears it otherwise
	if err != nil {
		r.touch(db.path, db.path+walSuffix, db.path+shmSuffix)
	}
	return err
}

func removeIfSame(path string, open *os.File) error {
	if !leadsTo(path, open) {
		return nil
	}
	return os.Remove(path)
}

// backfill copies the WAL's commits into the main file, wherever that now is.
func (d *database) backfill() error {
	reader, err := litestream.NewWALReader(d.wal, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	offsets, _, pages, err := reader.PageMap(context.Background())
	if err != nil || len(offsets) == 0 {
		return err
	}
	page := make([]byte, reader.PageSize())
	for number, offset := range offsets {
		if _, err := d.wal.ReadAt(page, offset+litestream.WALFrameHeaderSize); err != nil {
			return err
		}
		if _, err := d.main.WriteAt(page, int64(number-1)*int64(len(page))); err != nil {
			return err
		}
	}
	return errors.Join(d.main.Truncate(int64(pages)*int64(len(page))), d.main.Sync())
}
