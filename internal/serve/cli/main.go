// Package cli is the torpor command. It reaches a node only through the HTTP API.
package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// console is one run's streams and environment, and the flags that all commands share.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	lookupEnv      func(string) (string, bool)
	canAsk         bool // standard input is a terminal
	canDraw        bool // standard error is a terminal
	showsOutput    bool // standard output is a terminal

	json        bool
	api, caCert string
}

func (c *console) getenv(name string) string {
	value, _ := c.lookupEnv(name)
	return value
}

// Main runs the command that args name (without the program's own name) and
// returns the exit status: 0 for success, 1 for failure, 2 for wrong usage.
func Main(ctx context.Context, args []string, extra ...*cobra.Command) int {
	c := &console{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, lookupEnv: os.LookupEnv,
		canAsk:      term.IsTerminal(int(os.Stdin.Fd())),
		showsOutput: term.IsTerminal(int(os.Stdout.Fd())),
		canDraw:     term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb",
	}
	return c.run(ctx, args, extra...)
}

func (c *console) root(extra ...*cobra.Command) *cobra.Command {
	root := group("torpor", "Run web apps that sleep when idle and wake on a request",
		c.deployCommand(), c.rolloutCommand(), c.betaCommand(), c.operationCommand(), c.maintenanceCommand(),
		c.appCommand(), c.buildCommand(), c.envCommand(), c.hostCommand(), c.logsCommand(), c.execCommand(), c.verifyCommand(), c.usageCommand(),
		c.nodeCommand(), c.regionCommand(), c.certCommand(), c.accountCommand(), c.tokenCommand(), c.auditCommand(), c.versionCommand())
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
	root.PersistentFlags().Var((*textFlag)(&c.api), "api", "the node's `URL` (default $TORPOR_API, or "+defaultAPI+")")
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
	return c.report(cmd, args, err)
}
