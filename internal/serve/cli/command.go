package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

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
