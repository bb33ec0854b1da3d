package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"torpor/internal/serve/wire"
)

const (
	// While a command leaves its input unread, only a write can find out that
	// the caller has gone.
	heartbeat = time.Second
	maxFrame  = 32 << 10
	// After the answer, input is dropped until it pauses for drainPause, or for drainTimeout in all.
	drainPause   = 500 * time.Millisecond
	drainTimeout = 30 * time.Second
)

var errExecEnded = errors.New("the command has ended")

type execInput struct {
	hostPath
	Body io.Reader `body:"raw" doc:"A JSON object such as {\"command\": [\"ls\", \"-l\"]} on one line, and then the command's standard input. With a terminal, that input is one JSON object a line"`
}

func execRoute(b Data) route {
	return newRoute("POST /v1/hosts/{name}/exec", "execInHost", "Run a command with a host's data, user and environment",
		func(ctx context.Context, in execInput, x *exchange) error {
			x.w.Header().Set("Connection", "close")
			if err := http.NewResponseController(x.w).EnableFullDuplex(); err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			body := bufio.NewReaderSize(in.Body, maxFrame)
			req, err := readCommand(ctx, x, body)
			if err != nil {
				return err
			}
			// Only now is the command known.
			x.record(ctx)
			stdin := feedInput(x, body, cancel)
			defer whenDone(ctx, x.stopWriting)()
			out := openFrames(x, cancel)
			defer out.close()
			if req.Terminal != nil {
				stdin = startReader{stdin, sync.OnceValue(func() error { return out.send(wire.ExecFrame{Started: true}) })}
			}
			exit, err := b.Exec(ctx, in.Name, req, stdin,
				out.writer(func(p []byte) wire.ExecFrame { return wire.ExecFrame{Stdout: p} }),
				out.writer(func(p []byte) wire.ExecFrame { return wire.ExecFrame{Stderr: p} }))
			if err != nil {
				return err
			}
			return out.send(wire.ExecFrame{Exit: &exit})
		}).sends(mediaLines, wire.ExecFrame{}).waits(untilDone).audit(false)
}

// readCommand reads the body's first line.
func readCommand(ctx context.Context, x *exchange, body *bufio.Reader) (req wire.Exec, err error) {
	defer whenDone(ctx, x.stopReading)()
	err = x.decodeJSON(&firstLine{r: body}, &req)
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return req, err
}

type firstLine struct {
	r     io.ByteReader
	ended bool
}

func (l *firstLine) Read(p []byte) (n int, err error) {
	for ; n < len(p) && !l.ended; n++ {
		p[n], err = l.r.ReadByte()
		if err != nil {
			return n, err
		}
		l.ended = p[n] == '\n'
	}
	if l.ended {
		err = io.EOF
	}
	return n, err
}

// feedInput returns the rest of the body as a reader that may outlive the call.
// A body that is cut off kills the command, which must not mistake
// partial input for all of it.
func feedInput(x *exchange, body io.Reader, kill func()) io.Reader {
	stdin, feed := io.Pipe()
	conn := http.NewResponseController(x.w)
	// A deadline that cannot be set is on a connection that is closed.
	allowPause := func() { _ = conn.SetReadDeadline(time.Now().Add(drainPause)) }
	var feeding sync.WaitGroup
	feeding.Go(func() {
		switch _, err := io.Copy(feed, body); {
		case err == nil:
			_ = feed.Close() // it never fails
		case errors.Is(err, errExecEnded):
			// Closing on unread input resets the connection, and the answer may be lost with it.
			for end := time.Now().Add(drainTimeout); time.Now().Before(end); {
				allowPause()
				if _, err := io.CopyN(io.Discard, body, maxFrame); err != nil {
					return
				}
			}
		default:
			kill()
		}
	})
	x.afterAnswer = func() {
		_ = x.flush() // it fails only if the caller has gone
		stdin.CloseWithError(errExecEnded)
		allowPause()
		feeding.Wait()
	}
	return stdin
}

// startReader announces the command's start. A terminal's input is first read then.
type startReader struct {
	input    io.Reader
	announce func() error
}

func (r startReader) Read(p []byte) (int, error) {
	if err := r.announce(); err != nil {
		return 0, err
	}
	return r.input.Read(p)
}

// frames sends the lines of an exec's answer, from any goroutine, until it is closed.
type frames struct {
	x              *exchange
	kill           func()
	mu             sync.Mutex
	heartbeatTimer *time.Timer
	closed         bool
}

func openFrames(x *exchange, kill func()) *frames {
	f := &frames{x: x, kill: kill}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heartbeatTimer = time.AfterFunc(heartbeat, func() { _ = f.send(wire.ExecFrame{}) }) // send acts on its own failure
	return f
}

func (f *frames) send(frame wire.ExecFrame) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return errExecEnded
	}
	f.x.start()
	if err := errors.Join(f.x.writeLine(frame), f.x.flush()); err != nil {
		f.kill()
		return err
	}
	f.closed = frame.Exit != nil
	f.heartbeatTimer.Reset(heartbeat)
	return nil
}

func (f *frames) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.heartbeatTimer.Stop()
}

func (f *frames) writer(wrap func([]byte) wire.ExecFrame) io.Writer { return frameWriter{f, wrap} }

type frameWriter struct {
	frames *frames
	wrap   func([]byte) wire.ExecFrame
}

func (w frameWriter) Write(p []byte) (n int, err error) {
	for part := range slices.Chunk(p, maxFrame) {
		if err := w.frames.send(w.wrap(part)); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}
