package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/config"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// command makes a command whose arguments are the upper-case words that follow
// its name in use, as in "fence NAME --generation N".
func command(use, short, example string, run func(ctx context.Context, args []string) error) *cobra.Command {
	var wanted []string
	for _, word := range strings.Fields(use)[1:] {
		if !isPlaceholder(word) {
			break
		}
		wanted = append(wanted, word)
	}
	return &cobra.Command{
		Use: use, Short: short, Example: "  " + indent(example),
		Args: func(cmd *cobra.Command, args []string) error {
			for i, name := range wanted {
				if i >= len(args) || args[i] == "" {
					return fmt.Errorf("%s needs %s", cmd.CommandPath(), name)
				}
			}
			if len(args) > len(wanted) {
				return fmt.Errorf("unexpected argument %q", args[len(wanted)])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

func isPlaceholder(word string) bool { return word[0] >= 'A' && word[0] <= 'Z' }

// withNode connects before it runs a command's body.
func (c *console) withNode(run func(ctx context.Context, node *client.Client, args []string) error) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		node, err := c.connect()
		if err != nil {
			return err
		}
		defer node.Close()
		return run(ctx, node, args)
	}
}

// change makes a command for a change that is done once it is committed, so that --detach alters nothing.
func (c *console) change(use, short, example string, run func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error) *cobra.Command {
	var wait client.Wait
	return waitFlags(command(use, short, example, c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
		return run(ctx, node, args, wait.Timeout)
	})), &wait, wire.DefaultTimeout)
}

// noTimeout is the default for work whose time depends on the size of the data.
const noTimeout time.Duration = 0

// waitFlags adds --detach and --timeout.
func waitFlags(cmd *cobra.Command, wait *client.Wait, byDefault time.Duration) *cobra.Command {
	wait.Timeout = byDefault
	cmd.Flags().BoolVar(&wait.Detach, "detach", false, "return once the node has accepted the work")
	cmd.Flags().Var((*timeoutFlag)(&wait.Timeout), "timeout", "how long to wait for the result")
	return cmd
}

type timeoutFlag time.Duration

func (t *timeoutFlag) Type() string { return "duration" }

func (t *timeoutFlag) String() string {
	if time.Duration(*t) == noTimeout {
		return ""
	}
	return time.Duration(*t).String()
}

func (t *timeoutFlag) Set(text string) error {
	d, err := config.ParseDuration(text)
	if err != nil {
		return err
	}
	if d <= 0 {
		return errors.New("it must be above zero")
	}
	*t = timeoutFlag(d)
	return nil
}

// textFlag is a string that may not be given empty. An unset shell variable
// must not turn an owned fence into a takeover, or drop the guard of a delete.
type textFlag string

func (t *textFlag) String() string { return string(*t) }
func (t *textFlag) Type() string   { return "string" }

func (t *textFlag) Set(text string) error {
	if text == "" {
		return errors.New("it must not be empty")
	}
	*t = textFlag(text)
	return nil
}

func textVar(cmd *cobra.Command, value *string, name, usage string) {
	cmd.Flags().Var((*textFlag)(value), name, usage)
}
