package wake

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/process"
)

// lastOutput is how long the pipes of a command that has exited stay open for
// what its children still write.
const lastOutput = 250 * time.Millisecond

// Streams connects a command to its caller.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, stands in for Stdin, and all output goes to Stdout.
	Terminal *Terminal
}

// Exec runs a command in the run's tree, and returns its exit status once its
// writes are saved. The run must be serving, or be a task that has opened its data.
func (r *Run) Exec(ctx context.Context, args []string, streams Streams) (int, error) {
	r.tally.reached.Store(true)
	run := r.execWithPipes
	if streams.Terminal != nil {
		run = r.execInTerminal
	}
	exit, err := run(ctx, r.command(args), streams)
	if err != nil {
		return 0, err
	}
	if err := r.attached.Save(ctx); err != nil {
		return 0, err
	}
	if exit.Signal != 0 {
		return 128 + int(exit.Signal), nil
	}
	return exit.Code, nil
}

// pipe carries one of a command's three streams.
type pipe struct{ ours, theirs *os.File }

func (r *Run) execWithPipes(ctx context.Context, command process.Command, streams Streams) (process.Exit, error) {
	var stdin, stdout, stderr pipe
	pipes := []*pipe{&stdin, &stdout, &stderr}
	defer func() {
		for _, p := range pipes {
			_, _ = p.ours.Close(), p.theirs.Close() // most are closed already
		}
	}()
	for _, p := range pipes {
		read, write, err := os.Pipe()
		if err != nil {
			return process.Exit{}, err
		}
		p.ours, p.theirs = read, write
		if p == &stdin {
			p.ours, p.theirs = write, read
		}
		// The host's own user must be able to open /dev/stdout and its like.
		if err := read.Chmod(0o666); err != nil {
			return process.Exit{}, err
		}
	}
	command.Stdin, command.Stdout, command.Stderr = stdin.theirs, stdout.theirs, stderr.theirs
	started, err := r.freezer.start(r.tree, command)
	if err != nil {
		return process.Exit{}, notStarted(err)
	}
	for _, p := range pipes {
		_ = p.theirs.Close() // the command has its own
	}
	go func() {
		_, _ = io.Copy(stdin.ours, streams.Stdin) // a command need not read its input
		_ = stdin.ours.Close()
	}()
	return r.follow(ctx, started, map[*os.File]io.Writer{stdout.ours: streams.Stdout, stderr.ours: streams.Stderr})
}

func notStarted(cause error) error {
	return fault.New(fault.Invalid, "the command did not start: %w", cause)
}

// follow relays a command's outputs until it has exited. If the caller is lost, it kills the command and all that the command has started.
func (r *Run) follow(ctx context.Context, started *process.Process, outputs map[*os.File]io.Writer) (process.Exit, error) {
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	var copying sync.WaitGroup
	for from, to := range outputs {
		copying.Go(func() {
			if err := r.relay(ctx, from, to, started.Done()); err != nil {
				lose(err)
			}
		})
	}
	select {
	case <-started.Done():
	case <-ctx.Done():
		_ = started.KillAll() // a stop ends what is left
	}
	for from := range outputs {
		_ = from.SetReadDeadline(time.Now().Add(lastOutput)) // it fails only for a terminal that has hung up
	}
	copying.Wait()
	if ctx.Err() != nil {
		// The command may have exited first, and left children.
		return process.Exit{}, errors.Join(context.Cause(ctx), started.KillAll())
	}
	return started.Exit(), nil
}

// relay forwards output through the gate, as the edge does with an app's answers.
func (r *Run) relay(ctx context.Context, from *os.File, to io.Writer, exited <-chan struct{}) error {
	buffer := make([]byte, 64<<10)
	// After the exit, a pipe contains no more than this of the command's own output.
	for left := 1 << 20; left > 0; {
		n, err := from.Read(buffer)
		if n == 0 && err != nil {
			return nil
		}
		if err := r.attached.AwaitRelease(ctx); err != nil {
			return err
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		select {
		case <-exited:
			left -= max(n, 4<<10)
			_ = from.SetReadDeadline(time.Now().Add(lastOutput)) // a slow caller must not cost it output
		default:
		}
	}
	return nil
}
