package replica

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/store/storetest"
)

type readResult struct {
	text string
	err  error
}

// stalledGate returns both ends of a gated connection, after a change whose
// upload waits for release. The read of the gate's end has begun.
func stalledGate(t *testing.T, adjust func(*Options)) (h *host, gate Socket, app net.Conn, release func(), read <-chan readResult) {
	t.Helper()
	h = newHost(t)
	adjust(&h.opts)
	h.begin()
	stalled, release := context.WithCancel(t.Context())
	h.store.SetHook(func(context.Context, storetest.Call) error {
		h.stalled.Store(true)
		<-stalled.Done()
		return nil
	})
	h.Run(h)
	gate, app = h.connect()
	h.write("file", "text")
	return h, gate, app, release, beginRead(gate)
}

// connect returns both ends of a gated connection.
func (h *host) connect() (gate Socket, app net.Conn) {
	h.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(h.t, err)
	conn, err := net.Dial("tcp", listener.Addr().String())
	check(h.t, err)
	app, err = listener.Accept()
	check(h.t, errors.Join(err, listener.Close()))
	gate = h.Gate(conn.(Socket))
	h.t.Cleanup(func() { _, _ = gate.Close(), app.Close() })
	return gate, app
}

func beginRead(gate Socket) <-chan readResult {
	results := make(chan readResult, 1)
	go func() {
		buffer := make([]byte, 100)
		n, err := gate.Read(buffer)
		results <- readResult{string(buffer[:n]), err}
	}()
	return results
}

func answer(t *testing.T, app net.Conn) {
	t.Helper()
	_, err := io.WriteString(app, "answer")
	check(t, err)
}

func (h *host) awaitUpload() {
	h.t.Helper()
	eventually(h.t, "the upload has begun", func() bool { return h.stalled.Load() })
}

func TestOutputWaitsUntilWhatCameBeforeItIsSaved(t *testing.T) {
	for name, want := range map[string]readResult{"bytes": {text: "answer"}, "the end of the stream": {err: io.EOF}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, _, app, release, read := stalledGate(t, func(*Options) {})
			if want.err == nil {
				answer(t, app)
			}
			check(t, app.Close())
			h.awaitUpload()
			if len(read) > 0 {
				t.Fatal("the output left before the upload")
			}
			release()
			if got := <-read; got != want {
				t.Fatalf("read %v", got)
			}
			h.wantRestorable()
		})
	}
}

func TestClosingTheConnectionEndsItsWait(t *testing.T) {
	t.Parallel()
	h, gate, app, _, read := stalledGate(t, func(*Options) {})
	answer(t, app)
	h.awaitUpload()
	check(t, gate.Close())
	if got := <-read; got.text != "" || !errors.Is(got.err, net.ErrClosed) {
		t.Fatalf("read %v", got)
	}
}

func TestOutputIsRefusedWhenSavingTakesTooLong(t *testing.T) {
	t.Parallel()
	_, _, app, _, read := stalledGate(t, func(opts *Options) { opts.MaxWait = time.Millisecond })
	answer(t, app)
	if got := <-read; got.text != "" || !errors.Is(got.err, notSaved) {
		t.Fatalf("read %v", got)
	}
}

func TestUnderAsyncOutputLeavesAndTheTimerSaves(t *testing.T) {
	t.Parallel()
	h, _, app, release, read := stalledGate(t, func(opts *Options) { opts.Async = true })
	answer(t, app)
	if got := <-read; got != (readResult{text: "answer"}) {
		t.Fatalf("read %v", got)
	}
	release()
	eventually(t, "the change is saved", func() bool { return h.Status().Position.Round > 1 })
	h.wantRestorable()
}

// lapsed is a right without a lease, which tells when it is waited for.
type lapsed struct {
	*leaseguard.Lease
	awaited chan struct{}
}

func newLapsed() lapsed {
	return lapsed{leaseguard.NewLease("c", claim.Holder{}), make(chan struct{})}
}

func (l lapsed) Await(ctx context.Context) error {
	close(l.awaited)
	return l.Lease.Await(ctx)
}

func TestOutputWaitsWhileTheRightToRunHasLapsed(t *testing.T) {
	for name, c := range map[string]struct {
		then func(lapsed, Socket)
		want readResult
	}{
		"a lease returns":       {func(right lapsed, _ Socket) { right.Alone() }, readResult{text: "answer"}},
		"the enrollment ends":   {func(right lapsed, _ Socket) { right.End() }, readResult{err: notSaved}},
		"the connection closes": {func(_ lapsed, gate Socket) { _ = gate.Close() }, readResult{err: net.ErrClosed}},
	} {
		for durability, async := range map[string]bool{"sync": false, "async": true} {
			t.Run(name+" under "+durability, func(t *testing.T) {
				t.Parallel()
				right := newLapsed()
				_, gate, app, release, read := stalledGate(t, func(opts *Options) { opts.Lease, opts.Async = right, async })
				release()
				answer(t, app)
				select {
				case got := <-read:
					t.Fatalf("read %v without the right to run", got)
				case <-right.awaited:
				}
				c.then(right, gate)
				if got := <-read; got.text != c.want.text || !errors.Is(got.err, c.want.err) {
					t.Fatalf("read %v", got)
				}
			})
		}
	}
}

func TestOutputIsRefusedWhenALapseLastsTooLong(t *testing.T) {
	t.Parallel()
	_, _, app, _, read := stalledGate(t, func(opts *Options) { opts.Lease, opts.Async, opts.MaxWait = newLapsed(), true, time.Millisecond })
	answer(t, app)
	if got := <-read; got.text != "" || !errors.Is(got.err, notSaved) {
		t.Fatalf("read %v", got)
	}
}
