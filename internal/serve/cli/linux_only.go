package cli

import (
	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
)

// LinuxOnly returns stand-ins for the commands that run a node, for a system that cannot.
func LinuxOnly() (commands []*cobra.Command) {
	for _, name := range []string{"check", "demo", "recover", "serve"} {
		commands = append(commands, &cobra.Command{
			Use: name, Short: "Needs Linux", Example: "  torpor " + name,
			// Whatever the flags are, the reason is the same.
			FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
			RunE: func(cmd *cobra.Command, _ []string) error {
				return fault.New(fault.Invalid, "%s needs Linux: a node relies on its cgroups, pidfds and /proc to prove that an app has stopped\n"+
					"run it on a Linux machine; the other commands reach that node from here with TORPOR_API and TORPOR_TOKEN", cmd.CommandPath())
			},
		})
	}
	return commands
}
