package store

import (
	"os"
	"time"
)

// SetFlush replaces a directory store's fsync.
func SetFlush(s Store, flush func(*os.File) error) { s.(*front).back.(*dir).flush = flush }

// SetStall shortens an S3 store's patience.
func SetStall(s Store, d time.Duration) { s.(*front).back.(*bucket).stall = d }
