package clientconn

import (
	"io"
	"net"
	"sync"
)

var firstWrites = sync.Pool{New: func() any { return new([]byte) }}

// JoinWrites sends the next write together with the one after it, which the caller must know to follow at once.
// net/http splits an answer where its buffer ends, and a second packet costs as much as the rest of a small request.
func (s *Slot) JoinWrites() { s.joining.Store(true) }

func (s *Slot) Write(p []byte) (int, error) {
	if s.joining.Swap(false) && s.first.Load() == nil {
		first := firstWrites.Get().(*[]byte)
		*first = append((*first)[:0], p...)
		s.first.Store(first)
		return len(p), nil
	}
	first := s.first.Swap(nil)
	if first == nil {
		return s.Conn.Write(p)
	}
	defer firstWrites.Put(first)
	both := net.Buffers{*first, p}
	n, err := both.WriteTo(s.Conn)
	return max(0, int(n)-len(*first)), err
}

// ReadFrom lets the kernel send a file over a connection without TLS.
func (c *conn) ReadFrom(r io.Reader) (int64, error) {
	if slot, plain := c.Conn.(*Slot); plain {
		return io.Copy(slot.Conn, r)
	}
	return io.Copy(c.Conn, r)
}
