package replica

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/benbjohnson/litestream"
)

const (
	// A WAL is checkpointed at checkpointBytes in a lull, and at urgentBytes without one.
	checkpointBytes = 4 << 20
	urgentBytes     = 16 << 20
	// lightBytes bounds the WAL and the last segment of a sleeping database,
	// because a wake reads both.
	lightBytes = 128 << 10
	// A database of up to yieldBytes makes way for the app's own checkpoint, at
	// the price of two full copies. pollEvery is how often that is looked for.
	yieldBytes = 64 << 20
	pollEvery  = 20 * time.Millisecond
)

// Litestream makes these once, and an app that resets its schema drops them.
const ownTables = `CREATE TABLE IF NOT EXISTS _litestream_seq (id INTEGER PRIMARY KEY, seq INTEGER);
CREATE TABLE IF NOT EXISTS _litestream_lock (id INTEGER)`

func (r *Replica) checkpointIfDue(db *database) {
	size := db.walBytes()
	if size < db.checkpointAt {
		return
	}
	db.checkpointAt = size + checkpointBytes/8
	r.checkpointInLull(db)
}

// catchUp makes the checkpoints that found no lull, if the app is idle. That is
// most likely before a round, while answers wait for it: after the round, a
// client's next request is in the app at once.
func (r *Replica) catchUp() {
	for _, db := range r.attached() {
		if db.missedLull && r.traffic.quiet() {
			r.checkpointInLull(db)
		}
	}
}

func (r *Replica) checkpointInLull(db *database) {
	size := db.walBytes()
	db.missedLull = !r.traffic.lull(size >= urgentBytes, func() {
		// A reader or a writer of the app's may be in the way; then the WAL grows until the next try.
		if r.intact(db) && r.checkpoint(db) == nil && db.walBytes() < size {
			db.checkpointAt = checkpointBytes
		}
	})
}

func (r *Replica) checkpoint(db *database) error {
	if _, err := db.db.SQLDB().Exec(ownTables); err != nil {
		return err
	}
	r.amend(db, func(seen *sightings) { seen.unguarded = true })
	err := db.unguardMain()
	if err == nil {
		err = db.db.Checkpoint(context.Background(), litestream.CheckpointModePassive)
	}
	guardErr := db.guardMain()
	if guardErr == nil {
		r.opts.Hub.Drain()
		r.amend(db, func(seen *sightings) { seen.unguarded = false })
	}
	return errors.Join(err, guardErr, db.readHeader())
}

// lighten prepares a quick wake.
func (r *Replica) lighten(db *database) error {
	if !r.intact(db) {
		return nil
	}
	if _, err := r.sync(db); err != nil || db.db == nil {
		return err
	}
	if db.walBytes() > lightBytes {
		return r.checkpoint(db)
	}
	if info, err := os.Stat(db.segment(db.txid)); err != nil || info.Size() <= lightBytes {
		return err
	}
	_, err := db.db.SQLDB().Exec(`INSERT INTO _litestream_seq (id, seq) VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET seq = seq + 1`)
	return err
}

// yield detaches each database in which a checkpoint of the app's was waiting
// for our locks at this poll and the last. It would keep the app's writers
// waiting too, for its whole busy timeout, and then fail.
func (r *Replica) yield() {
	for _, db := range r.attached() {
		before := db.blocking
		db.blocking = lockedElsewhere(db.shm, checkpointByte, 1) && lockedElsewhere(db.shm, writeByte, 1)
		saved := r.files[db.path]
		small := saved != nil && saved.Size <= yieldBytes
		if before && db.blocking && small && r.intact(db) {
			r.detach(db)
		}
	}
}
