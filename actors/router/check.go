package router

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A request that has been sent to a frozen node can go to no other, since the app may have seen it.
// So even a warm request needs a sign of life from the holder that is newer than the request.
// A check is the cheapest one: a line with an enrollment and the names of hosts, answered
// with one byte for each name. All the requests for one node share it, and the node never waits to answer.
const (
	hostOpen, hostNotOpen = '1', '0'

	// maxChecked keeps a line of the longest names within a bufio.Scanner's limit.
	maxChecked   = 250
	checkTimeout = time.Second
	// checkPause is how long a node that failed a check is reached by searches alone.
	checkPause = 5 * time.Second
)

// checker makes the checks of one enrollment of another node, one at a time.
type checker struct {
	dial       func(context.Context) (net.Conn, error)
	enrollment uint64
	timeout    time.Duration

	mu      sync.Mutex
	next    *check // collects hosts, and has not been sent
	running bool
	closed  bool
	conn    net.Conn

	// pausedUntil belongs to the goroutine of run.
	pausedUntil time.Time
}

type check struct {
	line   []byte
	places map[string]int // of each host in line and in answer
	done   chan struct{}
	answer []byte // nil if the check failed
}

// isOpen returns the node's answer to a check that is sent after the call. A failed check is a no.
func (c *checker) isOpen(name string) bool {
	shared, place := c.join(name)
	if shared == nil {
		return false
	}
	<-shared.done
	return shared.answer != nil && shared.answer[place] == hostOpen
}

// join returns nil if the next check is full.
func (c *checker) join(name string) (shared *check, place int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = &check{line: strconv.AppendUint(nil, c.enrollment, 10), places: map[string]int{}, done: make(chan struct{})}
	}
	place, listed := c.next.places[name]
	if !listed {
		place = len(c.next.places)
		if place == maxChecked {
			return nil, 0
		}
		c.next.places[name] = place
		c.next.line = append(append(c.next.line, ' '), name...)
	}
	if !c.running {
		c.running = true
		go c.run()
	}
	return c.next, place
}

func (c *checker) run() {
	for {
		// Requests that have arrived already get to share this check.
		runtime.Gosched()
		next := c.take()
		if next == nil {
			return
		}
		if time.Now().After(c.pausedUntil) {
			c.send(next)
		}
		close(next.done)
	}
}

func (c *checker) take() (next *check) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next, c.next = c.next, nil
	c.running = next != nil
	return next
}

func (c *checker) send(next *check) {
	answer := make([]byte, len(next.places))
	if err := c.exchange(append(next.line, '\n'), answer); err != nil {
		// A late answer would be taken for that of the next check.
		c.hangUp()
		c.pausedUntil = time.Now().Add(checkPause)
		return
	}
	next.answer = answer
}

func (c *checker) exchange(line, answer []byte) error {
	conn, err := c.connect()
	if err != nil {
		return err
	}
	if err := conn.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	if _, err := conn.Write(line); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, answer)
	return err
}

func (c *checker) connect() (net.Conn, error) {
	c.mu.Lock()
	conn := c.conn
	c.mu.Unlock()
	if conn != nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	c.conn = conn
	return conn, nil
}

func (c *checker) hangUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		_ = c.conn.Close() // nothing is buffered
		c.conn = nil
	}
}

// close fails the check in progress, and all later ones.
func (c *checker) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.hangUp()
}

// serveChecks answers other nodes until the listener is closed.
func serveChecks(listener net.Listener, isOpen func(enrollment uint64, name string) bool) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go answerChecks(conn, isOpen)
	}
}

func answerChecks(conn net.Conn, isOpen func(enrollment uint64, name string) bool) {
	defer func() { _ = conn.Close() }()
	var answer []byte
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		number, hosts, _ := strings.Cut(lines.Text(), " ")
		enrollment, err := strconv.ParseUint(number, 10, 64)
		if err != nil {
			return
		}
		answer = answer[:0]
		for name := range strings.SplitSeq(hosts, " ") {
			if isOpen(enrollment, name) {
				answer = append(answer, hostOpen)
			} else {
				answer = append(answer, hostNotOpen)
			}
		}
		if _, err := conn.Write(answer); err != nil {
			return
		}
	}
}
