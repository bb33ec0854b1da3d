package wake

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"torpor/internal/core/fault"
)

// lastOutput is how long the pipes of a command that has exited stay open for
// what its children still write.
const lastOutput = 250 * time.Millisecond

// Streams connects a command to its caller.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Exec runs a command in the run's tree, and returns its exit status once its
// writes are saved. The run must be serving, or be a task that has opened its data.
func (r *Run) Exec(ctx context.Context, args []string, streams Streams) (int, error) {
	r.tally.reached.Store(true)
	// Each pipe is {ours, theirs}.
	var pipes [3][2]*os.File
	defer func() {
		for _, pipe := range pipes {
			_, _ = pipe[0].Close(), pipe[1].Close() // most are closed already
		}
	}()
	for i := range pipes {
		read, write, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		pipes[i] = [2]*os.File{read, write}
		if i == 0 {
			pipes[i] = [2]*os.File{write, read}
		}
		// The host's own user must be able to open /dev/stdout and its like.
		if err := read.Chmod(0o666); err != nil {
			return 0, err
		}
	}
	command := r.command(args)
	command.Stdin, command.Stdout, command.Stderr = pipes[0][1], pipes[1][1], pipes[2][1]
	started, err := r.freezer.start(r.tree, command)
	if err != nil {
		return 0, fault.New(fault.Invalid, "the command did not start: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = started.Kill() })() // a stop ends it otherwise
	for _, pipe := range pipes {
		_ = pipe[1].Close() // the command has its own
	}
	go func() {
		_, _ = io.Copy(pipes[0][0], streams.Stdin) // a command need not read its input
		_ = pipes[0][0].Close()
	}()
	var copying sync.WaitGroup
	var copyErrs [2]error
	for i, to := range []io.Writer{streams.Stdout, streams.Stderr} {
		copying.Go(func() { copyErrs[i] = r.relay(ctx, pipes[i+1][0], to, started.Done()) })
	}
	<-started.Done()
	for _, pipe := range pipes[1:] {
		_ = pipe[0].SetReadDeadline(time.Now().Add(lastOutput)) // it fails only once relay has closed the pipe
	}
	copying.Wait()
	if err := errors.Join(ctx.Err(), copyErrs[0], copyErrs[1]); err != nil {
		return 0, err
	}
	if err := r.attached.Save(ctx); err != nil {
		return 0, err
	}
	if exit := started.Exit(); exit.Signal != 0 {
		return 128 + int(exit.Signal), nil
	}
	return started.Exit().Code, nil
}

// relay forwards output through the gate, as the edge does with an app's answers.
func (r *Run) relay(ctx context.Context, from *os.File, to io.Writer, exited <-chan struct{}) error {
	defer func() { _ = from.Close() }()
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
