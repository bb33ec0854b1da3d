package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	heapEvery = 5 * time.Second
	// Garbage may take baseSlack bytes, and a third of the live heap.
	baseSlack = 32 << 20
)

// boundHeap keeps a large heap from doubling between collections, as it does by
// default. It is mostly the claims of sleepers, which would each cost twice their size.
func (n *node) boundHeap(context.Context) error {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	current, live := 100, []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	n.every(heapEvery, func(context.Context) {
		metrics.Read(live)
		if percent := slackPercent(live[0].Value.Uint64()); percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
	})
	return nil
}

// slackPercent is never above Go's default.
func slackPercent(live uint64) int {
	return int(min(100, 100*(baseSlack+live/3)/max(live, 1)))
}
