package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"torpor/internal/serve/wire"
)

// maxSilence ends a call that has a terminal. A node sends a line every second, and a raw terminal has no key that interrupts.
const maxSilence = 30 * time.Second

// Terminal is the user's side of a command's pseudo-terminal.
type Terminal struct {
	wire.Terminal
	Keys    io.Reader
	Screen  io.Writer
	Resized <-chan wire.TerminalSize
	// Started is called once the command runs, before any key is read or any output written.
	Started func() error
}

// ExecInTerminal is Exec with a pseudo-terminal. The end of the keys ends the call, as a hang-up does.
func (c *Client) ExecInTerminal(ctx context.Context, name string, command []string, terminal Terminal, timeout time.Duration) (wire.Exit, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	// A pipe takes one write at a time, and each is a whole line.
	input, lines := io.Pipe()
	defer func() { _ = input.Close() }()
	start := sync.OnceValue(func() error {
		if err := terminal.Started(); err != nil {
			return err
		}
		go func() {
			_, err := io.Copy(keyWriter{lines}, terminal.Keys)
			lines.CloseWithError(cmp.Or(err, io.ErrUnexpectedEOF))
		}()
		go sendSizes(ctx, terminal.Resized, lines)
		return nil
	})
	return c.exec(ctx, name, wire.Exec{Command: command, Terminal: &terminal.Terminal}, input, timeout, func(answer io.Reader) (wire.Exit, error) {
		screen := screenWriter{terminal.Screen, start}
		return c.readFrames(watchedAnswer{answer, end}, screen, screen, start)
	})
}

func sendSizes(ctx context.Context, sizes <-chan wire.TerminalSize, lines io.Writer) {
	for {
		select {
		case size := <-sizes:
			_ = json.NewEncoder(lines).Encode(wire.TerminalInput{Size: &size}) // it fails only once the call has ended
		case <-ctx.Done():
			return
		}
	}
}

type keyWriter struct{ lines io.Writer }

func (w keyWriter) Write(keys []byte) (int, error) {
	return len(keys), json.NewEncoder(w.lines).Encode(wire.TerminalInput{Stdin: keys})
}

// screenWriter is for output that overtakes the news of the start.
type screenWriter struct {
	screen io.Writer
	start  func() error
}

func (w screenWriter) Write(p []byte) (int, error) {
	if err := w.start(); err != nil {
		return 0, err
	}
	return w.screen.Write(p)
}

// watchedAnswer ends its call when a read waits for maxSilence.
type watchedAnswer struct {
	answer io.Reader
	end    context.CancelCauseFunc
}

func (a watchedAnswer) Read(p []byte) (int, error) {
	defer time.AfterFunc(maxSilence, func() { a.end(fmt.Errorf("the connection has been silent for %s", maxSilence)) }).Stop()
	return a.answer.Read(p)
}
