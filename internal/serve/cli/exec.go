package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

var errExecInterrupted = fault.New(fault.Cancelled, "interrupted; the node kills the command, and what it has written stays")

// execResult also has the exact bytes of an output that is not UTF-8, which a JSON string cannot contain.
type execResult struct {
	Code      int    `json:"code"`
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	RawStdout []byte `json:"stdout_base64,omitempty"`
	RawStderr []byte `json:"stderr_base64,omitempty"`
}

func (c *console) execCommand() *cobra.Command {
	var timeout time.Duration
	var tty bool
	cmd := command("exec NAME -- COMMAND...", "Run a command with a host's data, user and environment",
		"torpor exec acme.localhost -- ./manage createsuperuser\ntorpor exec acme.localhost -- sh -c 'sqlite3 \"$DATA_DIR/app.db\"' < fix.sql\ntorpor exec -it acme.localhost -- sh",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			run := c.exec
			if tty {
				run = c.execInTerminal
			}
			exit, err := run(ctx, node, args[0], args[1:], timeout)
			switch {
			case err != nil && errors.Is(ctx.Err(), context.Canceled):
				return errExecInterrupted
			case err != nil:
				return err
			}
			return Exit(exit.Code)
		}))
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != 1 || len(args) < 2 || args[0] == "" || args[1] == "" {
			return errors.New("torpor exec needs NAME -- COMMAND, as in: torpor exec acme.localhost -- ls -l")
		}
		for _, arg := range args {
			if !utf8.ValidString(arg) {
				return fmt.Errorf("the argument %q is not UTF-8; send such bytes on standard input", arg)
			}
		}
		if tty && c.json {
			return errors.New("--tty and --json do not go together; leave one out")
		}
		return nil
	}
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal, for a shell or an editor")
	cmd.Flags().BoolP("interactive", "i", false, "accepted for the sake of -it; standard input is always passed on")
	cmd.Flags().Var((*durationFlag)(&timeout), "timeout", "kill the command after this long")
	return cmd
}

func (c *console) exec(ctx context.Context, node *client.Client, name string, command []string, timeout time.Duration) (wire.Exit, error) {
	req := wire.Exec{Command: command}
	if !c.json {
		return node.Exec(ctx, name, req, c.stdin, c.stdout, c.stderr, timeout)
	}
	var stdout, stderr bytes.Buffer
	exit, err := node.Exec(ctx, name, req, c.stdin, &stdout, &stderr, timeout)
	if err != nil {
		return exit, err
	}
	return exit, c.printJSON(execResult{
		Code: exit.Code, Stdout: stdout.String(), Stderr: stderr.String(),
		RawStdout: unlessText(stdout.Bytes()), RawStderr: unlessText(stderr.Bytes()),
	})
}

func unlessText(output []byte) []byte {
	if utf8.Valid(output) {
		return nil
	}
	return output
}
