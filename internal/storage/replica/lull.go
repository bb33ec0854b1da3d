package replica

import (
	"sync"
	"time"
)

// lullWait is how long new requests are held back while those in the app finish.
const lullWait = 50 * time.Millisecond

// traffic counts the requests that the app is working on, so that whatever
// takes SQLite's write lock can do so while the app does not need it.
type traffic struct {
	mu     sync.Mutex
	active int
	// During a lull, resumed is closed at its end and idle when active reaches zero.
	resumed, idle chan struct{}
	// stirred is signalled by the first request after stirring has said false.
	stirred         chan struct{}
	watched, recent bool
}

// stirring reports whether there has been a request in the app since the last call.
func (t *traffic) stirring() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watched, t.recent = t.recent || t.active > 0, false
	return t.watched
}

func (t *traffic) quiet() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.active == 0
}

func (t *traffic) begin(cancelled <-chan struct{}) bool {
	for {
		t.mu.Lock()
		resumed := t.resumed
		if resumed == nil {
			t.active++
			t.recent = true
			if !t.watched {
				t.watched = true
				signal(t.stirred)
			}
		}
		t.mu.Unlock()
		if resumed == nil {
			return true
		}
		select {
		case <-resumed:
		case <-cancelled:
			return false
		}
	}
}

func (t *traffic) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active--
	t.noteIdle()
}

func (t *traffic) noteIdle() {
	if t.active == 0 && t.idle != nil {
		close(t.idle)
		t.idle = nil
	}
}

// lull runs work with new requests held back, once the app has answered the
// others. If that takes too long it gives up, unless the work is urgent.
func (t *traffic) lull(urgent bool, work func()) (done bool) {
	resumed, idle := make(chan struct{}), make(chan struct{})
	t.mu.Lock()
	t.resumed, t.idle = resumed, idle
	t.noteIdle()
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		t.resumed, t.idle = nil, nil
		t.mu.Unlock()
		close(resumed)
	}()
	select {
	case <-idle:
	case <-time.After(lullWait):
		if !urgent {
			return false
		}
	}
	work()
	return true
}
