package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func stateOf(h wire.Host) string {
	if h.Reason == "" {
		return h.State
	}
	return h.State + " (" + h.Reason + ")"
}

// stateAndProblemOf is for a list, where a host may be awake and yet need an operator.
func stateAndProblemOf(h wire.Host) string {
	if h.Problem != "" && h.Problem != h.State && h.Problem != h.Reason {
		h.Reason = strings.TrimPrefix(h.Reason+", "+h.Problem, ", ")
	}
	return stateOf(h)
}

func (c *console) showHost(ctx context.Context, node *client.Client, args []string) error {
	h, err := node.Host(ctx, args[0])
	if err != nil {
		return err
	}
	fence, process := "", "proven gone"
	if h.Fence != nil {
		fence = describeFence(*h.Fence)
	}
	if h.PID != 0 {
		process = fmt.Sprintf("pid %d", h.PID)
	} else if h.StopUncertain {
		process = "not proven gone"
	}
	variables := ""
	if h.ConfigError != "" {
		variables = "the newest failed (" + h.ConfigError + ")"
	} else if h.ConfigPending {
		variables = "the newest have not been tried"
	}
	text := details([][2]string{
		{"Name", h.Name}, {"Aliases", strings.Join(h.Aliases, ", ")}, {"App", h.App}, {"State", stateOf(h)}, {"Problem", h.Problem},
		{"Labels", describeLabels(h.Labels)}, {"Settings", describeSettings(h.Settings)},
		{"Transition", h.Transition}, {"Phase", h.Phase}, {"Target", h.Target}, {"Given up", h.GivenUp},
		{"Fence", fence}, {"Process", process},
		{"Requests", fmt.Sprintf("%d in flight, %d waiting", h.InFlight, h.Waiting)},
		{"Build", h.Build}, {"Good build", h.GoodBuild}, {"Held to", h.HeldBy}, {"Pinned to", h.Pinned}, {"Rollouts", h.Hold}, {"Variables", variables},
		{"Node", h.Node}, {"Standby", h.Standby}, {"Region", h.Region},
		{"Lost nodes", strings.Join(h.Lost, ", ")}, {"Clean-up owed", describeDuties(h.Duties)},
		{"Incarnation", h.Incarnation}, {"Epoch", strconv.FormatUint(h.Epoch, 10)}, {"Saved point", h.Replication.Point},
		{"Replication", describeReplication(h.Replication)}, {"Created", timestamp(h.CreatedAt)},
	})
	text += section("Not saved", h.Replication.Problems) + section("Slow answers", h.Replication.Slow)
	if f := h.LastFailure; f != nil {
		text += "\n\n" + indent(fmt.Sprintf("Last failure: %s, on build %s at %s\n%s", f.Reason, shortID(f.Build), timestamp(f.At), f.Message))
	}
	return c.result(h, "%s", text)
}

// section returns a titled list to follow other text, or "" if it has no lines.
func section(title string, lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	text := "\n\n" + title + ":"
	for _, line := range lines {
		text += "\n  " + visible(line, "")
	}
	return text
}

func describeDuties(duties []wire.Duty) string {
	var parts []string
	for _, duty := range duties {
		switch {
		case duty.Node != "":
			parts = append(parts, duty.Kind+" on "+duty.Node)
		case duty.Region != "":
			parts = append(parts, duty.Kind+" in "+duty.Region)
		default:
			parts = append(parts, duty.Kind)
		}
	}
	return strings.Join(parts, ", ")
}

func describeReplication(r wire.Replication) string {
	parts := []string{"healthy"}
	if !r.Healthy {
		parts[0] = "unhealthy"
	}
	if r.LagSeconds > 0 {
		parts = append(parts, fmt.Sprintf("%.1fs behind", r.LagSeconds))
	}
	if t := r.Transfer; t != nil {
		parts = append(parts, fmt.Sprintf("%s %s of %s", t.Action, size(t.Done), size(t.Total)))
	}
	if r.Error != "" {
		parts = append(parts, r.Error)
	}
	return strings.Join(parts, ", ")
}
