package wake

import (
	"fmt"
	"net/netip"
	"sync"

	"torpor/internal/machine/sandbox"
)

// maxRefusalNotes bounds the refused connections that one run notes in its host's log.
const maxRefusalNotes = 20

// refusalNoter returns a function that notes each destination once.
func (r *Run) refusalNoter() func(netip.AddrPort, string) {
	var mu sync.Mutex
	noted := map[netip.AddrPort]bool{}
	return func(to netip.AddrPort, why string) {
		mu.Lock()
		defer mu.Unlock()
		if !noted[to] && len(noted) < maxRefusalNotes {
			noted[to] = true
			r.Log.Note(fmt.Sprintf("refused a connection to %s: %s", to, why))
		}
	}
}

// WriteWatcher hears of a write that a host's read-only files refused. build is where the host sees its build.
type WriteWatcher func(refused sandbox.RefusedWrite, build string)

// WatchWrites slows every host that wakes from now on, to tell of its refused writes. It must precede the first run.
func (l *Launcher) WatchWrites(watcher WriteWatcher) { l.writeWatcher = watcher }
