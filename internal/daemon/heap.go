package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Garbage may take baseSlack bytes, and a quarter of the live heap.
	baseSlack = 32 << 20
	// A node is quiet once it has allocated under quietBytes between two looks, which are quietSpan apart.
	quietBytes = 512 << 10
	quietSpan  = 500 * time.Millisecond
	// A node that was quiet is looked at less often, since each look wakes an idle process.
	restSpan = 5 * time.Second
)

// boundHeap keeps a large heap from doubling between collections, as it does by
// default. It is mostly the claims of sleepers, which would each cost twice their size.
var boundHeap = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		setSlack(100)
	}
})

// setSlack runs again after each collection, as the clean-up of an object that nothing refers to.
func setSlack(current int) {
	live := liveHeap()
	percent := slackPercent(live)
	if percent != current {
		debug.SetGCPercent(percent)
	}
	if live > baseSlack && watchingGarbage.CompareAndSwap(false, true) {
		watchGarbage(quietSpan)
	}
	runtime.AddCleanup(new(*byte), setSlack, percent)
}

// slackPercent is never above Go's default.
func slackPercent(live uint64) int {
	return int(min(100, 100*(baseSlack+live/4)/max(live, 1)))
}

func heapBytes(name string) uint64 {
	sample := []metrics.Sample{{Name: name + ":bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func liveHeap() uint64 { return heapBytes("/gc/heap/live") }

var watchingGarbage atomic.Bool

// watchGarbage gives back what a burst of work has left, which Go would keep for minutes.
// It goes on for as long as the heap is large, since work can end at any point between two collections.
func watchGarbage(span time.Duration) {
	before := heapBytes("/gc/heap/allocs")
	time.AfterFunc(span, func() {
		allocated := heapBytes("/gc/heap/allocs") - before
		if worthShedding(allocated, retainedHeap(), liveHeap()) {
			debug.FreeOSMemory()
		}
		switch {
		case liveHeap() <= baseSlack:
			watchingGarbage.Store(false)
		case allocated < quietBytes:
			watchGarbage(restSpan)
		default:
			watchGarbage(quietSpan)
		}
	})
}

// worthShedding is false for a busy node, which would only take the memory again.
func worthShedding(allocatedInSpan, retained, live uint64) bool {
	return allocatedInSpan < quietBytes && retained > live+baseSlack
}

// retainedHeap is the live heap, its garbage, and the free pages that the system has not been given back.
func retainedHeap() uint64 {
	return heapBytes("/memory/classes/heap/objects") + heapBytes("/memory/classes/heap/free")
}

// shedGarbage gives back what reading a large snapshot and log has left, even on a node that is busy from its start.
func (n *node) shedGarbage(context.Context) error {
	if liveHeap() > baseSlack {
		n.spawn(func(context.Context) { debug.FreeOSMemory() })
	}
	return nil
}
