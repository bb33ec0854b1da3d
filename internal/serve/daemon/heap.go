package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Garbage may take baseSlack bytes, and a quarter of the live heap.
const baseSlack = 32 << 20

// boundHeap keeps a large heap from doubling between collections, as it does by
// default. It is mostly the claims of sleepers, which would each cost twice their size.
var boundHeap = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		setSlack(100)
	}
})

// setSlack runs again after each collection, as the clean-up of an object that nothing refers to.
func setSlack(current int) {
	percent := slackPercent(liveHeap())
	if percent != current {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), setSlack, percent)
}

// slackPercent is never above Go's default.
func slackPercent(live uint64) int {
	return int(min(100, 100*(baseSlack+live/4)/max(live, 1)))
}

func liveHeap() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}

// shedGarbage gives back what reading a large snapshot and log has left, which an idle node would keep for minutes.
func (n *node) shedGarbage(context.Context) error {
	if liveHeap() > baseSlack {
		n.spawn(func(context.Context) { debug.FreeOSMemory() })
	}
	return nil
}
