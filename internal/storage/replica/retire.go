package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/benbjohnson/litestream"

	"torpor/internal/machine/disk"
)

// moveGrace is how long an app has to finish moving a database's three files.
const moveGrace = 100 * time.Millisecond

var errWrongWAL = errors.New("opened it before its old -wal file was dealt with")

// retire detaches a database whose files were replaced, moved or removed.
//
// An app that has closed its database expects no -wal file, but the replica
// keeps one. If the app leaves it behind or removes it, its commits belong in
// the old main file, and must never be read as part of a new one.
func (r *Replica) retire(db *database) error {
	for began := time.Now(); r.freezer != nil && r.inspect(db).halfMoved() && time.Since(began) < moveGrace; {
		time.Sleep(time.Millisecond)
	}
	r.opts.Hub.Drain()
	found := r.inspect(db)
	r.unlist(db)
	db.closeLitestream()
	err := db.part(found)
	r.discard(db)
	if err != nil {
		r.spoil(db.path, err)
	}
	return r.spoiled
}

// detach makes a database a plain file again, and leaves its files as they are.
func (r *Replica) detach(db *database) {
	r.unlist(db)
	r.discard(db)
	r.mu.Lock()
	r.uses[db.path] = &use{since: time.Now(), shared: true}
	r.mu.Unlock()
	r.touch(db.path, db.path+walSuffix)
}

func (r *Replica) unlist(db *database) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.databases, db.path)
}

func (r *Replica) discard(db *database) {
	db.close()
	_ = disk.RemoveAll(r.chainDir(db.chain)) // the next epoch clears it otherwise
}

// part leaves the files as the app would have found them without the replica.
func (d *database) part(found condition) error {
	if found.misread() {
		// Without its WAL the folder is not trusted after a crash either.
		return errors.Join(errWrongWAL, d.removeSidecars())
	}
	if found.overwritten && found.walInPlace && d.looksUnchanged() {
		return errors.New("it is unclear whether its -wal file still belongs to it")
	}
	if found.needsBackfill() {
		if err := d.backfillAlone(); err != nil {
			return err
		}
	}
	if !found.replaced && (found.inUse || found.inPlace && found.walInPlace) {
		return nil
	}
	stale := found.walInPlace || found.shmInPlace
	if err := d.removeSidecars(); err != nil {
		return err
	}
	// The app may have opened them just before they went.
	if stale && !found.inUse && (openForWriting(d.wal) || openForWriting(d.shm)) {
		return errWrongWAL
	}
	return nil
}

func (d *database) removeSidecars() error {
	return errors.Join(removeIfSame(d.abs+walSuffix, d.wal), removeIfSame(d.abs+shmSuffix, d.shm))
}

func removeIfSame(path string, open *os.File) error {
	if !leadsTo(path, open) {
		return nil
	}
	if err := os.Remove(path); !vanished(err) {
		return err
	}
	return nil
}

// backfillAlone keeps the app from opening the main file during the backfill.
func (d *database) backfillAlone() error {
	defer keepOthersOut(d.main, moveGrace)()
	// An app that has opened the file has left a new WAL, which our lock keeps it from removing.
	now, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", d.main.Fd()))
	if err != nil {
		return err
	}
	if info, err := os.Lstat(now + walSuffix); err == nil && !isOpen(info, d.wal) || d.mainInUse() {
		return errWrongWAL
	}
	if info, err := d.main.Stat(); err != nil || !d.written.sameContent(stampOf(info)) {
		return err // the app has overwritten it after all
	}
	return d.backfill()
}

// backfill copies the WAL's commits into the main file, wherever that now is.
func (d *database) backfill() error {
	if info, err := d.wal.Stat(); err != nil || info.Size() == 0 {
		return err
	}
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
