package history

import "sync"

// bufferStep is the difference between one size of reused buffers and the next.
const bufferStep = 256 << 10

// spareBuffers has a pool for each size that a span may need. Without
// them, a download of a gigabyte would allocate, clear and collect two.
var spareBuffers [(maxSpan+maxPiece)/bufferStep + 2]sync.Pool

// buffer is borrowed memory, with whatever content its last user left.
type buffer struct {
	bytes []byte
	pool  *sync.Pool
}

// borrow returns a buffer of the given length. One that is very small or very large is not reused.
func borrow(length int64) *buffer {
	steps := length/bufferStep + 1
	if length < bufferStep/4 || steps >= int64(len(spareBuffers)) {
		return &buffer{bytes: make([]byte, length)}
	}
	pool := &spareBuffers[steps]
	spare, found := pool.Get().(*buffer)
	if !found {
		spare = &buffer{bytes: make([]byte, steps*bufferStep), pool: pool}
	}
	spare.bytes = spare.bytes[:length]
	return spare
}

// release may be called on nil.
func (b *buffer) release() {
	if b != nil && b.pool != nil {
		b.pool.Put(b)
	}
}
