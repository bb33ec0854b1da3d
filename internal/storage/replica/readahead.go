package replica

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/wait"
)

const (
	chunkSize = 64 << 10
	// streamAhead bounds what one connection reads ahead. A stream gets that much through for every two rounds.
	streamAhead = 64 << 20
	// silentLooks is how often a waiting gate finds no more output before it stops looking.
	silentLooks = 20
)

// chunk is output that waits in the gate.
type chunk struct {
	buffer *[chunkSize]byte
	unread []byte
	// wanted is the count of changes that were due when it had been read.
	wanted uint64
}

// Buffers bounds the output that all the gates of a node have read ahead.
type Buffers struct {
	free atomic.Int64
	pool sync.Pool
}

// NewBuffers allocates nothing until a gate reads ahead.
func NewBuffers(limit int64) *Buffers {
	b := &Buffers{pool: sync.Pool{New: func() any { return new([chunkSize]byte) }}}
	b.free.Store(limit)
	return b
}

// get returns nil when the limit is reached.
func (b *Buffers) get() *chunk {
	if b == nil {
		return nil
	}
	if b.free.Add(-chunkSize) < 0 {
		b.free.Add(chunkSize)
		return nil
	}
	return &chunk{buffer: b.pool.Get().(*[chunkSize]byte)}
}

func (b *Buffers) put(c *chunk) {
	b.pool.Put(c.buffer)
	b.free.Add(chunkSize)
}

func (g *gated) oldest() *chunk {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.ahead) == 0 {
		return nil
	}
	return g.ahead[0]
}

func (g *gated) readBuffered(next *chunk, p []byte) (int, error) {
	r := g.replica
	if refusal := g.release(next.wanted, g.readAheadWhileWaiting()); refusal != nil {
		return 0, refusal
	}
	g.mu.Lock()
	if len(g.ahead) == 0 {
		g.mu.Unlock()
		return 0, net.ErrClosed
	}
	n := copy(p, next.unread)
	next.unread = next.unread[n:]
	emptied := len(next.unread) == 0
	if emptied {
		g.ahead[0] = nil
		g.ahead, g.buffered = g.ahead[1:], g.buffered-chunkSize
		r.opts.ReadAhead.put(next)
	}
	g.mu.Unlock()
	// While the app keeps writing, output comes in as fast as it leaves, so that its round is over by its turn.
	if emptied && r.changes.Load() > r.saved.Load() {
		g.readAhead(0)
	}
	return n, nil
}

// readAheadWhileWaiting returns what a Read does while it waits. That reports whether it is worth calling again.
func (g *gated) readAheadWhileWaiting() func() bool {
	silent := 0
	return func() bool {
		saved := g.replica.saved.Load()
		// An app that has filled a chunk is likely to go on within a millisecond.
		for milliseconds := 0; g.replica.saved.Load() == saved; silent = 0 {
			n := g.readAhead(milliseconds)
			if n == 0 {
				break
			}
			if n == chunkSize {
				milliseconds = 1
			}
		}
		silent++
		return silent < silentLooks
	}
}

// readAhead reads up to a chunk of what the app has sent or sends within so many milliseconds.
func (g *gated) readAhead(milliseconds int) (n int) {
	r := g.replica
	g.mu.Lock()
	full := g.buffered >= streamAhead
	g.mu.Unlock()
	raw, err := g.Socket.SyscallConn()
	if err != nil || full || g.failed != nil {
		return 0
	}
	c := r.opts.ReadAhead.get()
	if c == nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) { // the next Read finds the connection closed too
		if milliseconds > 0 {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, milliseconds) // the read tells the outcome
		}
		n, err = unix.Read(int(fd), c.buffer[:])
	})
	// The end of the stream can be read again, but an error only once.
	if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
		g.failed = os.NewSyscallError("read", err)
	}
	if n > 0 {
		c.unread, c.wanted = c.buffer[:n], r.due()
		if c.wanted > r.saved.Load() {
			wait.Signal(r.kick)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if n <= 0 || g.open.Err() != nil {
		r.opts.ReadAhead.put(c)
		return 0
	}
	g.ahead, g.buffered = append(g.ahead, c), g.buffered+chunkSize
	return n
}
