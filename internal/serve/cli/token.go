package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/access"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) tokenCommand() *cobra.Command {
	return group("token", "Create, list and revoke API tokens",
		c.tokenCreateCommand(),
		command("list", "List API tokens, without their secrets", "torpor token list", c.withNode(c.listTokens)),
		c.change("revoke ID", "Revoke a token, by its id or its name", "torpor token revoke ci", c.revokeToken))
}

func (c *console) tokenCreateCommand() *cobra.Command {
	var req wire.NewToken
	var ttl time.Duration
	cmd := c.change("create [NAME] --role ROLE [--account ACCOUNT] [--ttl TIME]", "Print a new API token",
		"torpor token create ci --role deploy --account acme\ntorpor token create --role read --ttl 30d",
		func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
			if len(args) > 0 {
				req.Name = args[0]
			}
			req.TTL = (*durationFlag)(&ttl).String()
			token, err := node.CreateToken(ctx, req, timeout)
			if err != nil {
				return err
			}
			c.hintf("It is shown only this once. Revoke it with: torpor token revoke %s", token.ID)
			if token.ExpiresAt != nil {
				c.hintf("It expires at %s.", timestamp(*token.ExpiresAt))
			}
			return c.result(token, "%s", token.Secret)
		})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 1:
			return fmt.Errorf("unexpected argument %q", args[1])
		case len(args) == 1 && args[0] == "":
			return errors.New("a token's name must not be empty")
		case !cmd.Flags().Changed("role"):
			return nil
		}
		_, err := access.ParseRole(req.Role)
		return err
	}
	textVar(cmd, &req.Role, "role", "the token's `ROLE`: read, deploy, hosts, customers or admin (required)")
	textVar(cmd, &req.Account, "account", "confine the token to `ACCOUNT`")
	cmd.Flags().Var((*durationFlag)(&ttl), "ttl", "how long the token lasts (default as long as the caller's own)")
	require(cmd, "role")
	return cmd
}

func (c *console) listTokens(ctx context.Context, node *client.Client, _ []string) error {
	tokens, err := node.Tokens(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "NAME", "ROLE", "ACCOUNT", "CREATED", "EXPIRES"}}
	for _, t := range tokens {
		rows = append(rows, []string{t.ID, t.Name, t.Role, cmp.Or(t.Account, "(all)"), timestamp(t.CreatedAt), expiryText(t.ExpiresAt)})
	}
	if len(tokens) == 0 && !c.json {
		c.notef("No tokens yet. Create one with: torpor token create NAME --role ROLE")
	}
	return c.result(tokens, "%s", table(rows))
}

func expiryText(at *time.Time) string {
	switch {
	case at == nil:
		return "never"
	case at.After(time.Now()):
		return timestamp(*at)
	}
	return timestamp(*at) + " (expired)"
}

func (c *console) revokeToken(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	if err := node.RevokeToken(ctx, args[0], timeout); err != nil {
		return err
	}
	return c.result(deletion{Name: args[0], Deleted: true}, "Revoked token %s.", args[0])
}
