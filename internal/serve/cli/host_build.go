package cli

import (
	"context"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) hostPinCommand() *cobra.Command {
	var wait client.Wait
	return waitFlags(command("pin NAME BUILD", "Keep a host on one of its app's builds", "torpor host pin acme.localhost 3f9a1c",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Pinning " + args[0])
			host, err := node.Pin(ctx, args[0], args[1], wait)
			stop()
			if err != nil {
				return err
			}
			return c.result(host, "%s is pinned to build %s.", host.Name, shortID(host.Pinned))
		})), &wait, wire.DefaultTimeout)
}

func (c *console) hostRetryCommand() *cobra.Command {
	var req wire.Retry
	retry := func(node *client.Client, ctx context.Context, name string, wait client.Wait) (wire.Host, error) {
		return node.RetryHost(ctx, name, req, wait)
	}
	return retryFlags(c.hostVerb("retry", "Retrying", "Let one host try a build that is in the failure book", retry, wire.DefaultTimeout), &req)
}
