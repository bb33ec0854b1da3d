package cli

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) accountCommand() *cobra.Command {
	return group("account", "Create, list and delete accounts",
		c.change("create NAME", "Create an account, which owns apps and tokens", "torpor account create acme", c.createAccount),
		command("list", "List accounts", "torpor account list", c.withNode(c.listAccounts)),
		c.change("delete NAME", "Delete an account", "torpor account delete acme", c.deleteAccount))
}

func (c *console) createAccount(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	account, err := node.CreateAccount(ctx, wire.NewAccount{Name: args[0]}, timeout)
	if err != nil {
		return err
	}
	return c.result(account, "Created account %s. Its apps are named %s/APP.", account.Name, account.Name)
}

func (c *console) listAccounts(ctx context.Context, node *client.Client, _ []string) error {
	accounts, err := node.Accounts(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "APPS", "HOSTS"}}
	for _, a := range accounts {
		rows = append(rows, []string{a.Name, strconv.Itoa(a.Apps), strconv.Itoa(a.Hosts)})
	}
	return c.result(accounts, "%s", table(rows))
}

func (c *console) deleteAccount(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	if err := node.DeleteAccount(ctx, args[0], timeout); err != nil {
		return err
	}
	return c.result(deletion{Name: args[0], Deleted: true}, "Deleted account %s.", args[0])
}
