package cli

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// execInTerminal keeps the user's terminal raw from the command's start to the call's end. Until the start, Ctrl-C interrupts.
func (c *console) execInTerminal(ctx context.Context, node *client.Client, name string, command []string, timeout time.Duration) (wire.Exit, error) {
	keyboard, isFile := c.stdin.(*os.File)
	if !isFile || !c.canAsk {
		return wire.Exit{}, fault.New(fault.Invalid, "--tty needs a terminal, and standard input is not one; leave out -t, or use ssh -t")
	}
	// Each of these would end the program with the terminal still raw.
	signalled, stopCatching := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGABRT)
	defer stopCatching()
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	own := &userTerminal{fd: int(keyboard.Fd())}
	defer own.restore()
	// The call may be stuck in a write, and a second signal must then end the program.
	defer context.AfterFunc(signalled, func() {
		own.restore()
		stopCatching()
	})()
	resized := own.watchSize(signalled)
	exit, err := node.ExecInTerminal(signalled, name, command, client.Terminal{
		Terminal: wire.Terminal{Term: c.getenv("TERM"), Size: own.size()},
		Keys:     c.stdin, Screen: c.stdout, Resized: resized, Started: own.makeRaw,
	}, timeout)
	switch {
	case err != nil && signalled.Err() != nil:
		return exit, errExecInterrupted
	case fault.CodeOf(err) == fault.Invalid && strings.Contains(err.Error(), `unknown field "terminal"`):
		return exit, tooOldForTerminals(signalled, node, name)
	}
	return exit, err
}

func tooOldForTerminals(ctx context.Context, node *client.Client, name string) error {
	host, err := node.Host(ctx, name)
	if err != nil {
		return err
	}
	return fault.New(fault.Conflict, "%s is on the node %s, whose Torpor is too old for --tty; upgrade that node, or leave out -t", name, host.Node)
}

// userTerminal is the terminal on standard input.
type userTerminal struct {
	fd int

	mu sync.Mutex
	// before is set while the terminal is raw. After restore, it never becomes raw again.
	before   *term.State
	restored bool
}

func (t *userTerminal) makeRaw() (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.restored {
		t.before, err = term.MakeRaw(t.fd)
	}
	return err
}

func (t *userTerminal) restore() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.before != nil {
		_ = term.Restore(t.fd, t.before) // it fails only if the terminal has gone
	}
	t.before, t.restored = nil, true
}

func (t *userTerminal) size() wire.TerminalSize {
	columns, rows, _ := term.GetSize(t.fd) // to programs, zero means that the size is not known
	return wire.TerminalSize{Rows: uint16(rows), Columns: uint16(columns)}
}

// watchSize sends each new size until ctx ends.
func (t *userTerminal) watchSize(ctx context.Context) <-chan wire.TerminalSize {
	changed, sizes := make(chan os.Signal, 1), make(chan wire.TerminalSize)
	signal.Notify(changed, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(changed)
		for ctx.Err() == nil {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			select {
			case sizes <- t.size():
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
