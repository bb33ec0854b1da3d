package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// listedHosts is how many hosts that need no attention a report lists without --all.
const listedHosts = 20

func (c *console) rolloutStatusCommand() *cobra.Command {
	var all bool
	cmd := command("status APP", "Show which build each host has, and the failure book", "torpor rollout status notes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			report, err := node.Report(ctx, args[0])
			if err != nil {
				return err
			}
			return c.result(report, "%s", describeReport(report, all))
		}))
	cmd.Flags().BoolVar(&all, "all", false, "list every host, and not only the first few of those that need no attention")
	return cmd
}

func describeReport(report wire.Report, all bool) string {
	r, state := report.Rollout, report.Rollout.State
	if r.Paused {
		state += ", paused"
	}
	if r.State == wire.RolloutFailed {
		state += failureOf(r.Host, r.Reason, r.Message)
	}
	text := details([][2]string{
		{"App", r.App}, {"Build", r.Build}, {"Config", r.Config}, {"State", state}, {"Canary", r.Canary}, {"Started", timestamp(r.StartedAt)},
		{"Hosts", fmt.Sprintf("%d passed, %d settling, %d running, %d queued, %d not yet tried", r.Swapped, report.Settling, report.Running, report.Queued, report.Untried)},
		{"Failed on", firstFew(r.FailedHosts)}, {"Problem", describeHalt(report.Halt)},
	})
	rows, plain := [][]string{{"HOST", "INSTALLED", "SERVING", "GOOD", "STATUS"}}, 0
	for _, h := range report.Hosts {
		if !all && !needsAttention(h) {
			plain++
			if plain > listedHosts {
				continue
			}
		}
		rows = append(rows, []string{h.Name, shortID(h.Installed), shortID(h.Serving), shortID(h.Good), describeAttempt(h)})
	}
	if len(report.Hosts) > 0 {
		text += "\n\n" + table(rows)
	}
	if plain > listedHosts {
		text += fmt.Sprintf("\nand %d more; see them with --all", plain-listedHosts)
	}
	if len(report.Book) > 0 {
		rows = [][]string{{"FAILED", "HOST", "SWAP", "REASON", "ATTEMPT", "WHEN", "HELD DOWN", "KEPT FROM"}}
		for _, e := range report.Book {
			keptFrom := "further hosts"
			if e.HostOnly {
				keptFrom = "this host"
			}
			rows = append(rows, []string{
				culpritOf(e), e.Host, e.Swap, e.Reason, strconv.FormatUint(e.Attempt, 10), timestamp(e.FailedAt), strconv.FormatBool(e.HeldDown), keptFrom,
			})
		}
		text += "\n\n" + table(rows)
	}
	return text + describeAdvice(report.Advice)
}

func culpritOf(e wire.BookEntry) string {
	if e.Blames == wire.BlamesVariables {
		return "variables " + firstFew(e.Variables)
	}
	if e.Blames == wire.BlamesSettings {
		return "the host's settings"
	}
	return "build " + shortID(e.Build)
}

// describeHalt is empty if no rollout is halted.
func describeHalt(halt *wire.BookEntry) string {
	if halt == nil {
		return ""
	}
	return fmt.Sprintf("the rollout is halted, since %s failed on %s (%s)", culpritOf(*halt), halt.Host, halt.Reason)
}

func needsAttention(h wire.HostReport) bool {
	troubled := h.HeldBy != "" || h.ConfigError != ""
	setApart := h.Hold != "" || h.Beta
	return h.Attempt != "" || troubled || setApart
}

func describeAttempt(h wire.HostReport) string {
	text := "asleep"
	switch {
	case h.Attempt != "":
		text = h.Attempt
	case h.Transient:
		text = "in between"
	case h.Awake:
		text = "awake"
	case h.Untried:
		text = "not yet tried"
	}
	add := func(applies bool, more string) {
		if applies {
			text += ", " + more
		}
	}
	add(h.Reason != "", h.Reason)
	add(h.HeldBy != "", "held to "+shortID(h.HeldBy))
	add(h.Halted, "rollout halted")
	add(h.Pinned, "pinned")
	add(h.Beta, "in the beta")
	add(h.Hold == "held", "step held")
	add(h.Hold == "manual", "manual release")
	add(h.ConfigPending, "config "+cmp.Or(h.ConfigError, "pending"))
	return text
}
