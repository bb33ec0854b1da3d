// Package cli is the torpor command. It reaches a node only through the HTTP API.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// console is one run's surroundings, and the flags that all commands share.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
	canAsk         bool // standard input is a terminal
	canDraw        bool // standard error is a terminal
	showsOutput    bool // standard output is a terminal

	json        bool
	api, caCert string
}

// Main runs the command that args name (without the program's own name) and
// returns the exit status: 0 for success, 1 for failure, 2 for wrong usage.
func Main(ctx context.Context, args []string, extra ...*cobra.Command) int {
	c := &console{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv,
		canAsk:      term.IsTerminal(int(os.Stdin.Fd())),
		showsOutput: term.IsTerminal(int(os.Stdout.Fd())),
		canDraw:     term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb",
	}
	return c.run(ctx, args, extra...)
}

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

func (c *console) root(extra ...*cobra.Command) *cobra.Command {
	root := group("torpor", "Run web apps that sleep when idle and wake on a request",
		c.deployCommand(), c.rolloutCommand(), c.betaCommand(), c.operationCommand(), c.maintenanceCommand(),
		c.appCommand(), c.envCommand(), c.hostCommand(), c.logsCommand(), c.execCommand(), c.verifyCommand(),
		c.nodeCommand(), c.regionCommand(), c.accountCommand(), c.tokenCommand(), c.auditCommand(), c.versionCommand())
	c.addCompletions(root)
	root.AddCommand(extra...)
	root.Example = "  torpor demo\n  torpor deploy ./notes --host acme.localhost"
	version := root.Flags().BoolP("version", "v", false, "print this program's version")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 0:
			return needCommand(cmd, args)
		case *version:
			return c.printVersion()
		}
		return cmd.Help()
	}
	root.SetFlagErrorFunc(explainFlag)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print the result, or the failure, as JSON")
	root.PersistentFlags().StringVar(&c.api, "api", "", "the node's `URL` (default $TORPOR_API, or "+defaultAPI+")")
	root.PersistentFlags().StringVar(&c.caCert, "ca-cert", "", "PEM `file` of the authority that signed the node's certificate (default $TORPOR_CA_CERT, or the system's)")
	root.SetIn(c.stdin)
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	addHelpAndCompletion(root)
	return root
}

func (c *console) run(ctx context.Context, args []string, extra ...*cobra.Command) int {
	root := c.root(extra...)
	markOwnErrors(root)
	// Given nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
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
		code, message = fault.Cancelled, "interrupted; work that the node has accepted goes on"
	}
	if c.json {
		_ = c.printJSONLine(wire.ErrorBody{Error: wire.Error{Code: string(code), Message: message}}) // the status still tells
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
