package wake

import (
	"context"
	"io"
	"os"

	"torpor/internal/core/fault"
	"torpor/internal/machine/process"
)

// Terminal is the caller's side of a command's pseudo-terminal.
type Terminal struct {
	// Name is the value of TERM.
	Name          string
	Rows, Columns uint16
	// Feed runs once the command has started, and passes on the caller's keys and changes of size. It may outlive the command.
	Feed func(keys io.Writer, resize func(rows, columns uint16) error)
}

func (r *Run) execInTerminal(ctx context.Context, command process.Command, streams Streams) (process.Exit, error) {
	caller := streams.Terminal
	terminal, err := r.tree.OpenTerminal()
	if err != nil {
		return process.Exit{}, notStarted(err)
	}
	defer terminal.Close()
	if err := terminal.Resize(caller.Rows, caller.Columns); err != nil {
		return process.Exit{}, notStarted(err)
	}
	command.Terminal, command.Env = terminal, append(command.Env, "TERM="+caller.Name)
	started, err := r.freezer.start(r.tree, command)
	if err != nil {
		return process.Exit{}, notStarted(err)
	}
	go caller.Feed(terminal.Master, terminal.Resize)
	go func() {
		<-started.Done()
		terminal.Release()
	}()
	// An interactive shell ignores SIGTERM, and would keep the host's stop waiting.
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(r.alive, func() {
		end(fault.New(fault.Unavailable, "%s is stopping, so the command was killed; what it has written stays", r.name))
	})()
	return r.follow(ctx, started, map[*os.File]io.Writer{terminal.Master: streams.Stdout})
}
