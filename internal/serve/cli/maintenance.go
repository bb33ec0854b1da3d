package cli

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) maintenanceCommand() *cobra.Command {
	return group("maintenance", "Say when hosts may be restarted and updated, and queue such jobs",
		command("show", "Show the policy for the watchdog and for maintenance", "torpor maintenance show",
			c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
				m, err := node.Maintenance(ctx)
				if err != nil {
					return err
				}
				return c.result(m, "%s", describeMaintenance(m))
			})),
		c.maintenanceSetCommand(), c.maintenanceRunCommand())
}

func (c *console) maintenanceSetCommand() *cobra.Command {
	var req wire.MaintenanceChange
	cmd := c.change("set", "Change the parts of the policy that are given",
		"torpor maintenance set --window 'sat,sun 02:00-05:00' --timezone Europe/Berlin --updates on\ntorpor maintenance set --health off\ntorpor maintenance set --window any",
		func(ctx context.Context, node *client.Client, _ []string, timeout time.Duration) error {
			m, err := node.SetMaintenance(ctx, req, timeout)
			if err != nil {
				return err
			}
			return c.result(m, "%s", describeMaintenance(m))
		})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if reflect.ValueOf(req).IsZero() {
			return Usagef("give a part of the policy to change")
		}
		return nil
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(switchFlag(&req.Enabled), "enabled", "whether maintenance jobs run at all: `on|off`")
	flags.Var(parsedFlag{func(text string) error {
		if req.Windows == nil {
			req.Windows = &[]string{}
		}
		if text != "any" {
			*req.Windows = append(*req.Windows, text)
		}
		return nil
	}}, "window", "a `WINDOW` in which they run, such as 'mon-fri 22:00-01:00', or any; repeat it for several")
	textVar(cmd, &req.Timezone, "timezone", "the `ZONE` of the windows, such as Europe/Berlin")
	textVar(cmd, &req.Health, "health", "when the watchdog restarts an app that fails its probe: `on|window|off`")
	textVar(cmd, &req.Drift, "drift", "when it swaps a host that runs something else than it should: `on|window|off`")
	flags.Var(switchFlag(&req.Updates), "updates", "whether long sleepers are woken to try their app's build: `on|off`")
	textVar(cmd, &req.UpdateAfter, "update-after", "the `TIME` after a rollout at which they are")
	textVar(cmd, &req.RestartAfter, "restart-after", "restart hosts that have been awake for this `TIME`, or never")
	flags.Var(numberFlag(&req.Concurrency), "concurrency", "the `NUMBER` of jobs that may run at once")
	flags.Var(numberFlag(&req.RestartBudget), "restart-budget", "the `NUMBER` of restarts that the watchdog may give one host in a period")
	textVar(cmd, &req.BudgetPeriod, "budget-period", "the `TIME` of that period")
	return cmd
}

func describeMaintenance(m wire.Maintenance) string {
	word := map[bool]string{true: "on", false: "off"}
	windows, now := "any time", ""
	if m.Opens != nil {
		windows, now = strings.Join(m.Windows, "; ")+" ("+m.Timezone+")", "closed until "+timestamp(*m.Opens)
	}
	if m.Closes != nil && m.Open {
		now = "open until " + timestamp(*m.Closes)
	}
	return details([][2]string{
		{"Maintenance", word[m.Enabled]}, {"Windows", windows}, {"Now", now}, {"Jobs at once", strconv.Itoa(m.Concurrency)},
		{"Updates", word[m.Updates] + ", " + m.UpdateAfter + " after a rollout"}, {"Restart after", m.RestartAfter},
		{"Health", m.Health}, {"Drift", m.Drift}, {"Restart budget", fmt.Sprintf("%d in %s", m.RestartBudget, m.BudgetPeriod)},
	})
}

func (c *console) maintenanceRunCommand() *cobra.Command {
	req := wire.MaintenanceRun{Job: "restart"}
	var update bool
	var wait client.Wait
	cmd := command("run (--host NAME | --app APP | --all) [--update]", "Queue restarts or updates, which run inside a window",
		"torpor maintenance run --host acme.localhost\ntorpor maintenance run --app notes --update",
		c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			stop := c.busy("Running maintenance")
			jobs, err := node.RunMaintenance(ctx, req, wait)
			stop()
			if err != nil {
				return err
			}
			return c.reportJobs(jobs)
		}))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		req.Hosts = trimmed(req.Hosts)
		if update {
			req.Job = "update"
		}
		if given := slices.DeleteFunc([]bool{len(req.Hosts) > 0, req.App != "", req.All}, func(b bool) bool { return !b }); len(given) != 1 {
			return Usagef("give one of --host, --app and --all")
		}
		return nil
	}
	cmd.Flags().StringSliceVar(&req.Hosts, "host", nil, "the hosts with these `NAMES`")
	textVar(cmd, &req.App, "app", "the hosts of `APP`")
	cmd.Flags().BoolVar(&req.All, "all", false, "the hosts of every app")
	cmd.Flags().BoolVar(&update, "update", false, "wake those that have a build to try, instead of restarting those that are awake")
	return waitFlags(cmd, &wait, noTimeout)
}

func (c *console) reportJobs(jobs wire.MaintenanceJobs) error {
	if len(jobs.Operations) == 0 {
		return c.result(jobs, "No host needs that job.")
	}
	text := operationTable(jobs.Operations)
	if jobs.Left > 0 {
		text += fmt.Sprintf("\n\n%s did not fit in this run.", count(jobs.Left, "more host"))
	}
	if slices.ContainsFunc(jobs.Operations, func(op wire.Operation) bool { return op.State == "failed" }) {
		return fault.New(fault.DeployFailed, "some jobs have failed; see their hosts' logs\n%s", text)
	}
	return c.result(jobs, "%s", text)
}
