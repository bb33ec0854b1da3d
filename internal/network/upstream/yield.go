package upstream

import "time"

// yieldAfter is how long the only connection that the app has answered may stay
// open while others wait for their first answer.
//
// A server with one thread accepts nothing while it has a kept-alive
// connection, so the others would wait for as long as that one is in demand. A
// server that is only slow looks the same, and pays one new connection for it.
const yieldAfter = 5 * time.Millisecond

// markAnswered records that the app has accepted c.
func (p *Pool) markAnswered(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, open := p.conns[c]; open {
		c.answered = true
		p.answered++
	}
}

// oneBlocksTheRest reports whether the app has answered on just one of several connections.
func (p *Pool) oneBlocksTheRest() bool { return !p.peer && p.answered == 1 && len(p.conns) > 1 }

// planYield starts the timer for yield, if one is needed. The caller has locked mu.
func (p *Pool) planYield() {
	if !p.yieldPlanned && p.oneBlocksTheRest() {
		p.yieldPlanned = true
		time.AfterFunc(yieldAfter, p.yield)
	}
}

// yield closes the answered connection now if it is idle, or else after its request.
func (p *Pool) yield() {
	p.mu.Lock()
	p.yieldPlanned = false
	var idle []*conn
	if p.oneBlocksTheRest() {
		idle, p.idle = p.idle, nil
		p.yieldOwed = len(idle) == 0
	}
	p.mu.Unlock()
	for _, c := range idle {
		c.close()
	}
}
