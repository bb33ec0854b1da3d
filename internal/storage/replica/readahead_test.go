package replica

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

// readingAhead returns a gate with room for so many chunks, whose first read has
// taken 100 bytes of output and waits for a round that only the test can run.
func readingAhead(t *testing.T, chunks int64, maxWait time.Duration, output []byte) (h *host, gate *gated, app net.Conn, first <-chan readResult) {
	t.Helper()
	h = newHost(t)
	h.opts.ReadAhead, h.opts.MaxWait = NewBuffers(chunks*chunkSize), maxWait
	h.begin()
	socket, app := h.connect()
	h.write("file", "text")
	// The start is there before the read, so that the gate finds more without waiting.
	start := min(len(output), 1000)
	_, err := app.Write(output[:start])
	check(t, err)
	go func() { _, _ = app.Write(output[start:]) }() // it ends when the connection closes
	return h, socket.(*gated), app, beginRead(socket)
}

func TestOutputThatWasReadAheadLeavesInOrderWithinItsBound(t *testing.T) {
	t.Parallel()
	output := order{Size: 4 << 20}.data()
	h, gate, _, first := readingAhead(t, 3, timeout, output)
	eventually(t, "the gate has read ahead", func() bool { return gate.oldest() != nil })
	gate.mu.Lock()
	buffered := gate.buffered
	gate.mu.Unlock()
	if len(first) > 0 || buffered > 3*chunkSize {
		t.Fatalf("%d reads have returned, and %d bytes are buffered", len(first), buffered)
	}
	h.step()
	got := <-first
	rest := make([]byte, len(output)-len(got.text))
	_, err := io.ReadFull(gate, rest)
	check(t, errors.Join(got.err, err))
	if !bytes.Equal(append([]byte(got.text), rest...), output) || h.opts.ReadAhead.free.Load() != 3*chunkSize {
		t.Fatalf("the output was changed, or only %d bytes are free", h.opts.ReadAhead.free.Load())
	}
}

func TestBuffersGiveOutNoMoreThanTheirLimit(t *testing.T) {
	t.Parallel()
	buffers := NewBuffers(2 * chunkSize)
	first, second := buffers.get(), buffers.get()
	if first == nil || second == nil || buffers.get() != nil {
		t.Fatal("the limit is not two chunks")
	}
	buffers.put(first)
	if buffers.get() == nil {
		t.Fatal("a chunk that came back is not given out again")
	}
}

func TestOutputThatWasReadAheadWaitsForItsOwnChanges(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.opts.ReadAhead = NewBuffers(chunkSize)
	h.begin()
	socket, app := h.connect()
	h.write("file", "text")
	answer(t, app)
	eventually(t, "the gate has read ahead", func() bool { return socket.(*gated).readAhead(1) > 0 })
	<-h.kick
	read := beginRead(socket)
	select {
	case got := <-read:
		t.Fatalf("read %v before the round", got)
	case <-h.kick:
	}
	h.step()
	if got := <-read; got != (readResult{text: "answer"}) {
		t.Fatalf("read %v", got)
	}
}

func TestNothingFollowsOutputThatWasRefused(t *testing.T) {
	t.Parallel()
	h, gate, _, first := readingAhead(t, 3, time.Millisecond, make([]byte, 1000))
	refused := <-first
	h.step()
	later := <-beginRead(gate)
	if want := (readResult{err: notSaved}); refused != want || later != want {
		t.Fatalf("read %v and then %v", refused, later)
	}
	check(t, gate.Close())
	if free := h.opts.ReadAhead.free.Load(); free != 3*chunkSize {
		t.Fatalf("%d bytes are free after the close", free)
	}
}

func TestAPoolLearnsOfOutputThatNobodyAskedFor(t *testing.T) {
	t.Parallel()
	h, gate, _, first := readingAhead(t, 3, timeout, make([]byte, 101))
	eventually(t, "the gate has read ahead", func() bool { return gate.oldest() != nil })
	h.step()
	check(t, (<-first).err)
	raw, err := gate.SyscallConn()
	check(t, err)
	if raw.Control(func(uintptr) {}) == nil {
		t.Fatal("the connection looks idle")
	}
	check(t, (<-beginRead(gate)).err)
	check(t, raw.Control(func(uintptr) {}))
}
