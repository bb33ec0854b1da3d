package failover

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// site is one host of the ledger app, with what its clients have been told.
type site struct {
	w    *world
	name string
	sent atomic.Int64

	mu sync.Mutex
	// receipts lists the acknowledged rows, as "id|value".
	receipts []string
}

// create makes a host on a node, and leaves it awake with one row.
func (w *world) create(label string, on *rig.Node) *site { return w.createOf("app", label, on) }

func (w *world) createOf(app, label string, on *rig.Node) *site {
	w.t.Helper()
	s := &site{w: w, name: label + ".localhost"}
	w.via.Run("host", "create", s.name, "--app", app, "--node", on.Name)
	s.write()
	return s
}

// sleeper is create for a host that is left asleep.
func (w *world) sleeper(label string, on *rig.Node) *site {
	w.t.Helper()
	s := w.create(label, on)
	s.do("sleep")
	return s
}

// do runs a "torpor host" command that must succeed.
func (s *site) do(verb string, flags ...string) {
	s.w.t.Helper()
	s.w.via.Run(append([]string{"host", verb, s.name}, flags...)...)
}

func (s *site) show() wire.Host {
	s.w.t.Helper()
	return s.w.via.Host(s.name)
}

// try sends a new row through an edge. It is safe beside the test's goroutine.
func (s *site) try(edge *rig.Node) rig.Reply {
	value := fmt.Sprint("row-", s.sent.Add(1))
	reply := edge.Post(s.name, "/rows", value)
	if reply.Status == http.StatusOK && reply.Err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.receipts = append(s.receipts, reply.Body+"|"+value)
	}
	return reply
}

func (s *site) write() {
	s.w.t.Helper()
	s.try(s.w.via).Is(s.w.t, http.StatusOK)
}

// isWhole checks that the host takes writes, and has every acknowledged row
// once, under the id that its client was given. Two writers would have given one id twice.
func (s *site) isWhole() {
	t := s.w.t
	t.Helper()
	s.write()
	rows, values := map[string]bool{}, map[string]bool{}
	for row := range strings.FieldsSeq(s.w.via.Post(s.name, "/sql", "SELECT id, value FROM rows").Is(t, http.StatusOK).Body) {
		_, value, _ := strings.Cut(row, "|")
		if values[value] {
			t.Fatalf("%s got %s twice", s.name, value)
		}
		rows[row], values[value] = true, true
	}
	for _, receipt := range s.receipts {
		if !rows[receipt] {
			t.Fatalf("%s has lost the acknowledged row %s", s.name, receipt)
		}
	}
}

// isWholeInTheStore is isWhole after the holder has given up its own copy.
func (s *site) isWholeInTheStore() {
	s.w.t.Helper()
	s.do("evict")
	s.isWhole()
}

func (s *site) isOn(n *rig.Node) {
	s.w.t.Helper()
	rig.Equal(s.w.t, "the node of "+s.name, s.show().Node, n.Name)
}

// awaitSteady waits until the host has no transition and is owed nothing.
func (s *site) awaitSteady() wire.Host {
	s.w.t.Helper()
	return s.w.via.AwaitHost(s.name, "steady", func(h wire.Host) bool { return h.Transition == "" && len(h.Duties) == 0 })
}

// load is clients that keep writing through one edge.
type load struct {
	s            *site
	acknowledged atomic.Int64
	failure      atomic.Pointer[rig.Reply]
	stopped      atomic.Bool
	clients      sync.WaitGroup
}

// load returns once the first writes are acknowledged.
func (s *site) load(edge *rig.Node) *load {
	s.w.t.Helper()
	l := &load{s: s}
	for range 3 {
		l.clients.Go(func() {
			for ; !l.stopped.Load(); time.Sleep(10 * time.Millisecond) {
				if reply := s.try(edge); reply.Status == http.StatusOK && reply.Err == nil {
					l.acknowledged.Add(1)
				} else {
					l.failure.CompareAndSwap(nil, &reply)
				}
			}
		})
	}
	s.w.t.Cleanup(func() { l.stopped.Store(true) })
	l.flows()
	return l
}

// flows waits for more acknowledgements than can be on their way already.
func (l *load) flows() {
	l.s.w.t.Helper()
	goal := l.acknowledged.Load() + 6
	rig.Await(l.s.w.t, "writes to "+l.s.name+" to be acknowledged", func() bool { return l.acknowledged.Load() >= goal })
}

func (l *load) stop() {
	l.s.w.t.Helper()
	l.flows()
	l.stopped.Store(true)
	l.clients.Wait()
}

// stopUnharmed is stop for a load of which no request may have failed.
func (l *load) stopUnharmed() {
	l.s.w.t.Helper()
	l.stop()
	if l.failure.Load() != nil {
		l.s.w.t.Fatalf("a request to %s failed: %v", l.s.name, l.failure.Load())
	}
}
