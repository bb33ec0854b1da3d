package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// usageFlags are those of "torpor usage".
type usageFlags struct {
	wire.UsageQuery
	incarnation, step string
	csv               bool
}

func (c *console) usageCommand() *cobra.Command {
	var f usageFlags
	cmd := command("usage [HOST]", "Report what hosts have used, without waking them",
		"torpor usage\ntorpor usage --month 2030-01 --csv > january.csv\ntorpor usage acme.localhost --from 2030-01-01 --step day",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			if len(args) == 0 {
				return c.printUsage(ctx, node, f)
			}
			return c.printHostUsage(ctx, node, args[0], f)
		}))
	cmd.Args = func(_ *cobra.Command, args []string) error { return f.check(args, c.json) }
	textVar(cmd, &f.Month, "month", "report on the calendar `MONTH` in UTC, such as 2030-01 (default: this month so far)")
	cmd.Flags().Var(spanEndFlag(&f.From), "from", "begin with the hour of `TIME`: a date in UTC, RFC 3339, a local \"2030-01-02 15:00\", or \"24h ago\"")
	cmd.Flags().Var(spanEndFlag(&f.To), "to", "end before `TIME`, rounded up to the hour (default: now)")
	textVar(cmd, &f.App, "app", "only the hosts of `APP`")
	textVar(cmd, &f.Account, "account", "only the hosts of the account `ACCOUNT`")
	cmd.Flags().StringArrayVar(&f.Labels, "label", nil, "only the hosts with the label `KEY=VALUE`, or KEY for any value; may be repeated")
	textVar(cmd, &f.incarnation, "incarnation", "report on the life of HOST with this `ID`")
	textVar(cmd, &f.step, "step", "give HOST's usage for each `hour|day`")
	cmd.Flags().BoolVar(&f.csv, "csv", false, "print CSV")
	cmd.Flags().BoolVar(&f.Strict, "strict", false, "fail if the report is incomplete, instead of warning")
	return cmd
}

func (f *usageFlags) check(args []string, asJSON bool) error {
	filtered := f.App != "" || f.Account != "" || len(f.Labels) > 0
	switch {
	case len(args) > 1:
		return fmt.Errorf("unexpected argument %q", args[1])
	case f.csv && asJSON:
		return errors.New("give --csv or --json, not both")
	case len(args) == 0 && f.incarnation+f.step != "":
		return errors.New("--step and --incarnation need a HOST")
	case len(args) == 0:
		return nil
	case args[0] == "":
		return errors.New("HOST must not be empty")
	case filtered:
		return errors.New("--app, --account and --label choose among all hosts; leave out HOST")
	}
	return nil
}

// spanEndFlag leaves a date as it is, which the node reads in UTC.
func spanEndFlag(value *string) parsedFlag {
	return parsedFlag{func(text string) error {
		if _, err := time.Parse(time.DateOnly, text); err == nil {
			*value = text
			return nil
		}
		at, err := parseTime(text, time.Now())
		*value = at.UTC().Format(time.RFC3339Nano)
		return err
	}}
}

func (c *console) printUsage(ctx context.Context, node *client.Client, f usageFlags) error {
	var out wire.UsageWriter = &usageTable{console: c}
	if f.csv {
		out = wire.NewUsageCSV(c.stdout)
	} else if c.json {
		out = wire.NewUsageJSON(c.stdout)
	}
	report, err := node.Usage(ctx, f.UsageQuery, out)
	c.warn(report.Incomplete)
	return err
}

func (c *console) printHostUsage(ctx context.Context, node *client.Client, name string, f usageFlags) error {
	host, err := node.HostUsage(ctx, name, wire.HostUsageQuery{UsageSpan: f.UsageSpan, Incarnation: f.incarnation, Step: f.step})
	if err != nil {
		return err
	}
	defer c.warn(host.Incomplete)
	if f.csv {
		return wire.NewUsageCSV(c.stdout).WriteHost(host)
	}
	c.hintSpan(host.From, host.To)
	rows := [][]string{usageHeading("HOST", "APP"), hostUsageCells(host.UsageRow)}
	if f.step != "" {
		rows = [][]string{usageHeading("FROM")}
		for _, step := range host.Steps {
			rows = append(rows, usageCells(step.Usage, step.From.Format(time.RFC3339)))
		}
		rows = append(rows, usageCells(host.Usage, "total"))
	}
	return c.result(host, "%s", table(rows))
}

func (c *console) hintSpan(from, to time.Time) {
	c.hintf("from %s to %s", from.Format(time.RFC3339), to.Format(time.RFC3339))
}

// usageTable keeps its rows until the end, since they decide the widths of the columns.
type usageTable struct {
	*console
	rows [][]string
}

func (t *usageTable) Begin(report wire.UsageReport) error {
	t.hintSpan(report.From, report.To)
	t.rows = [][]string{usageHeading("HOST", "APP")}
	return nil
}

func (t *usageTable) Row(row wire.UsageRow) error {
	t.rows = append(t.rows, hostUsageCells(row))
	return nil
}

func (t *usageTable) End(wire.UsageReport) error { return t.printf("%s", table(t.rows)) }

func usageHeading(first ...string) []string {
	return append(first, "REQUESTS", "IN", "OUT", "AWAKE", "CPU", "MEMORY", "DATA", "STORED")
}

func hostUsageCells(row wire.UsageRow) []string {
	if !row.DeletedAt.IsZero() {
		row.Name += " (deleted)"
	}
	return usageCells(row.Usage, row.Name, row.App)
}

func usageCells(u wire.Usage, first ...string) []string {
	seconds := func(n float64, unit time.Duration) string {
		return time.Duration(n * float64(time.Second)).Round(unit).String()
	}
	return append(first, strconv.FormatInt(u.Requests, 10), size(u.BytesIn), size(u.BytesOut),
		seconds(u.AwakeSeconds, time.Second), seconds(u.CPUSeconds, 10*time.Millisecond),
		size(u.MemoryByteSeconds/3600)+"-hours", size(u.DataBytes), size(u.StoredBytes))
}
