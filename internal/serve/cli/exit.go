package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// Usagef returns an error that makes Main exit with status 2.
func Usagef(format string, args ...any) error { return fault.New(fault.Usage, format, args...) }

// Exit returns an error that makes Main exit with status and print nothing more. For 0 it is nil.
func Exit(status int) error {
	if status == 0 {
		return nil
	}
	return exitStatus(status)
}

type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// ownError comes from a command's own code. Any other error is cobra refusing the command line.
type ownError struct{ error }

func (e ownError) Unwrap() error { return e.error }

func markOwnErrors(cmd *cobra.Command) {
	for _, hook := range []*func(*cobra.Command, []string) error{
		&cmd.PersistentPreRunE, &cmd.PreRunE, &cmd.RunE, &cmd.PostRunE, &cmd.PersistentPostRunE,
	} {
		if inner := *hook; inner != nil {
			*hook = func(cmd *cobra.Command, args []string) error {
				if err := inner(cmd, args); err != nil {
					return ownError{err}
				}
				return nil
			}
		}
	}
	for _, child := range cmd.Commands() {
		markOwnErrors(child)
	}
}

// asksForJSON finds --json even when parsing stopped before it.
func asksForJSON(args []string) (asked bool) {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if value, ok := strings.CutPrefix(arg, "--json="); ok {
			asked, _ = strconv.ParseBool(value) // a bad value counts as false
		}
		asked = asked || arg == "--json"
	}
	return asked
}

// report explains how a command ended, and returns its exit status.
func (c *console) report(cmd *cobra.Command, args []string, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if _, own := errors.AsType[ownError](err); !own {
		err = Usagef("%w", err)
		c.json = c.json || asksForJSON(args)
	}
	code, message := fault.CodeOf(err), err.Error()
	if errors.Is(err, context.Canceled) && (code == fault.Internal || code == fault.Unavailable) {
		code, message = fault.Cancelled, "interrupted; work that the node has accepted continues"
	}
	if c.json {
		_ = c.printJSONLine(wire.ErrorBody{Error: wire.Error{Code: string(code), Message: message}}) // the exit status still shows the failure
	} else {
		c.notef("torpor: %s: %s", code, indent(message))
		if code == fault.Usage {
			c.notef("  see: %s --help", cmd.CommandPath())
		}
	}
	if code == fault.Usage {
		return 2
	}
	return 1
}
