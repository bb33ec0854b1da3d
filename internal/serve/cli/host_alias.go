package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) hostAliasCommand() *cobra.Command {
	verb := func(name, short string, do func(*client.Client, context.Context, string, string, time.Duration) (wire.Host, error)) *cobra.Command {
		return c.change(name+" NAME OTHER", short, "torpor host alias "+name+" acme.localhost www.acme.localhost",
			func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
				host, err := do(node, ctx, args[0], args[1], timeout)
				if err != nil {
					return err
				}
				if len(host.Aliases) == 0 {
					return c.result(host, "%s has no other name.", host.Name)
				}
				return c.result(host, "%s also answers to %s.", host.Name, strings.Join(host.Aliases, ", "))
			})
	}
	return group("alias", "Give a host other names",
		verb("add", "Let clients reach a host by another name too", (*client.Client).AddAlias),
		verb("remove", "Free one of a host's other names", (*client.Client).RemoveAlias))
}
