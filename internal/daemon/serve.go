// Package daemon puts a node together, and gives the commands that run one.
package daemon

import (
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Commands returns serve, recover, demo, check and the demo's app.
func Commands() []*cobra.Command {
	return []*cobra.Command{serveCommand(), recoverCommand(), demoCommand(), checkCommand(), sampleCommand()}
}

func serveCommand() *cobra.Command {
	opts := defaultOptions()
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: "Run a node. With no flags it is a whole cluster of one.\n" +
			"Every flag has a variable: --max-hold is TORPOR_MAX_HOLD.",
		Example: "  torpor serve\n  torpor serve --data /srv/torpor --listen :80\n  torpor serve --cluster 10.0.0.2:7071 --join \"$TOKEN\"",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := readEnvironment(cmd.LocalNonPersistentFlags()); err != nil {
				return err
			}
			if err := opts.check(); err != nil {
				return err
			}
			// Go ends a panic with status 2, which a service manager takes for a wrong setting. This ends it with SIGABRT.
			debug.SetTraceback("crash")
			n, err := startAsService(cmd.Context(), opts, opts.logger())
			if err != nil {
				return err
			}
			return n.run(cmd.Context())
		},
	}
	opts.addFlags(cmd.Flags())
	return cmd
}

func (o *options) logger() *slog.Logger {
	settings := &slog.HandlerOptions{Level: o.logLevel}
	if o.logFormat == "text" || o.logFormat == "auto" && term.IsTerminal(int(os.Stderr.Fd())) {
		return slog.New(slog.NewTextHandler(os.Stderr, settings))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, settings))
}
