package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) certCommand() *cobra.Command {
	retry := c.change("retry [NAME]", "End the pause after failed orders, of one name or of all",
		"torpor cert retry shop.example.com\ntorpor cert retry", c.retryCerts)
	retry.Args = cobra.MaximumNArgs(1)
	return group("cert", "See and retry the orders of certificates that failed",
		command("failures", "List the names whose orders failed or are put off", "torpor cert failures", c.withNode(c.listCertFailures)), retry)
}

func (c *console) listCertFailures(ctx context.Context, node *client.Client, _ []string) error {
	list, err := node.CertificateFailures(ctx)
	if err != nil {
		return err
	}
	return c.result(list, "%s", certFailureTable(list))
}

func (c *console) retryCerts(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	var req wire.RetryCertificates
	if len(args) > 0 {
		req.Name = args[0]
	}
	list, err := node.RetryCertificates(ctx, req, timeout)
	if err != nil {
		return err
	}
	if list.Total == 0 {
		return c.result(list, "%s", certFailureTable(list))
	}
	return c.result(list, "%s\nThe first visitor after NEXT TRY starts an order. A wildcard or a renewal needs none, and starts within ten minutes of it.",
		certFailureTable(list))
}

func certFailureTable(list wire.CertificateFailures) string {
	if list.Total == 0 {
		return "No order of a certificate has failed or is put off."
	}
	rows := [][]string{{"NAME", "FAILURES", "NEXT TRY", "ERROR"}}
	for _, f := range list.Failures {
		rows = append(rows, []string{f.Name, strconv.Itoa(f.Failures), timestamp(f.NextTry), strings.ReplaceAll(f.Error, "\n", "; ")})
	}
	if more := list.Total - len(list.Failures); more > 0 {
		return fmt.Sprintf("%s\nand %d more", table(rows), more)
	}
	return table(rows)
}
