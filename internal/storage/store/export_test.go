package store

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// SetFlush replaces a directory store's fsync.
func SetFlush(s Store, flush func(*os.File) error) { s.(*checkedStore).backend.(*dir).flush = flush }

// AwaitingFlush returns how many writers wait for a shared flush of a folder.
func AwaitingFlush(t *testing.T, s Store, folder string) int {
	stat, err := statAt(unix.AT_FDCWD, folder)
	if err != nil {
		t.Fatal(err)
	}
	return s.(*checkedStore).backend.(*dir).flushes.Callers(inodeOf(stat))
}

// SetStall shortens an S3 store's stall timeout.
func SetStall(s Store, d time.Duration) { s.(*checkedStore).backend.(*bucket).stall = d }
