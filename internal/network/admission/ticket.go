package admission

import (
	"sync"
	"time"
)

// Ticket is one request's right to use the app, until Leave or until Drain cuts it.
type Ticket struct {
	door   *Queue
	target Target
	quiet  bool
	waited bool

	mu      sync.Mutex // taken before the door's lock
	onCut   func()
	stream  bool
	overdue bool // a drain's grace for streams has run out
	wasCut  bool
	left    bool
	gone    chan struct{} // made by a drain, closed on leaving
}

// Target is where the door led when it gave this pass.
func (p *Ticket) Target() Target { return p.target }

// Waited reports whether the request was queued first.
func (p *Ticket) Waited() bool { return p.waited }

// MarkWaited notes that the request waited before it came to the door.
func (p *Ticket) MarkWaited() { p.waited = true }

// HoldLimit is how long after its arrival a request may still be kept waiting.
func (p *Ticket) HoldLimit() time.Duration { return p.door.lobby.limits.Hold }

// Leave gives the pass back, and may be repeated. Once it returns, the function
// given to OnCut is not running and never will.
func (p *Ticket) Leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leave()
}

// Stream marks a WebSocket, another upgrade or an event stream. These never end
// by themselves, so a drain gives them only a short grace.
func (p *Ticket) Stream() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stream = true
	if p.overdue {
		p.cut()
	}
}

// OnCut sets what ends the request when a drain cuts it, and runs it at once if
// that has already happened. The function must not block or use the pass.
func (p *Ticket) OnCut(end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onCut = end
	if p.wasCut {
		end()
	}
}

func (p *Ticket) cut() {
	if p.left {
		return
	}
	p.wasCut = true
	if p.onCut != nil {
		p.onCut()
	}
	p.leave()
}

func (p *Ticket) leave() {
	if p.left {
		return
	}
	p.left = true
	d := p.door
	d.mu.Lock()
	delete(d.passes, p)
	if !p.quiet {
		d.active--
		d.lastActive = time.Now()
	}
	d.mu.Unlock()
	if p.gone != nil {
		close(p.gone)
	}
}
