package cli

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) auditCommand() *cobra.Command {
	var query wire.AuditQuery
	cmd := command("audit", "List who changed what, newest first",
		"torpor audit\ntorpor audit --host acme.localhost\ntorpor audit --actor signup --limit 0 --json",
		c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			query.Limit = cmp.Or(query.Limit, math.MaxInt)
			entries, err := node.Audit(ctx, query)
			if err != nil {
				return err
			}
			return c.result(entries, "%s", auditTable(entries))
		}))
	textVar(cmd, &query.Host, "host", "only the calls about the host `NAME`, or about its whole app")
	textVar(cmd, &query.App, "app", "only the calls about `APP` or its hosts")
	textVar(cmd, &query.Actor, "actor", "only the calls made with the `TOKEN` of this name or id")
	textVar(cmd, &query.Action, "action", "only the calls with `TEXT` in their action, such as env or restore")
	countVar(cmd, &query.Limit, "limit", 50, "list the newest `N`; 0 lists all that are kept")
	return cmd
}

func auditTable(entries []wire.AuditEntry) string {
	rows := [][]string{{"TIME", "ACTOR", "FROM", "ACTION", "SUBJECT", "RESULT", "DETAIL"}}
	for _, e := range entries {
		subject := slices.DeleteFunc([]string{cmp.Or(e.Host, e.App), e.Target}, func(name string) bool { return name == "" })
		rows = append(rows, []string{timestamp(e.Time), e.Actor, e.From, e.Action, strings.Join(subject, " "), e.Result, e.Detail})
	}
	return table(rows)
}
