package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) hostCommand() *cobra.Command {
	return group("host", "Create, inspect and control hosts",
		c.hostCreateCommand(),
		c.hostListCommand(),
		command("show NAME", "Show a host, without waking it", "torpor host show acme.localhost", c.withNode(c.showHost)),
		c.hostVerb("wake", "Waking", "Wake a host", (*client.Client).Wake, wire.DefaultTimeout),
		c.hostVerb("sleep", "Stopping", "Put a host to sleep until its next request", (*client.Client).Sleep, wire.DefaultTimeout),
		c.hostVerb("stop", "Stopping", "Stop a host, and refuse wakes until it is started", (*client.Client).Stop, wire.DefaultTimeout),
		c.hostVerb("start", "Starting", "Let a stopped host run again", (*client.Client).Start, wire.DefaultTimeout),
		c.hostVerb("restart", "Restarting", "Stop a host's processes and start them again", (*client.Client).Restart, wire.DefaultTimeout),
		c.hostVerb("evict", "Evicting", "Stop a host, and keep its data only in the store", (*client.Client).Evict, noTimeout),
		c.hostPointsCommand(),
		c.hostRestoreCommand(),
		c.hostExportCommand(),
		c.hostFenceCommand(),
		c.hostUnfenceCommand(),
		c.hostDeleteCommand())
}

func (c *console) hostCreateCommand() *cobra.Command {
	var req wire.CreateHost
	var from string
	var wait client.Wait
	cmd := command("create NAME --app APP", "Create a host of an app",
		"torpor host create acme.localhost --app notes\ntorpor host create acme.localhost --app notes --import ./data",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			req.Name = args[0]
			host, err := c.createHost(ctx, node, req, from, wait.Timeout)
			if err != nil {
				return err
			}
			if c.json {
				return c.printJSON(host)
			}
			return c.printf("Created %s, a host of %s.%s", host.Name, host.App, openHint(ctx, node, host.Name))
		}))
	textVar(cmd, &req.App, "app", "the `APP` that the host runs (required)")
	textVar(cmd, &req.Region, "region", "the `REGION` to place the host in")
	textVar(cmd, &req.Node, "node", "the `NODE` to place the host on")
	textVar(cmd, &from, "import", "start with the data at `PATH`: a folder, a .tar or .tar.gz, one file, or - for a tar on standard input")
	require(cmd, "app")
	return waitFlags(cmd, &wait, noTimeout)
}

func (c *console) createHost(ctx context.Context, node *client.Client, req wire.CreateHost, from string, timeout time.Duration) (wire.Host, error) {
	if from != "" {
		return c.importHost(ctx, node, req, from, timeout)
	}
	defer c.busy("Creating " + req.Name)()
	return node.CreateHost(ctx, req, rand.Text(), timeout)
}

// openHint is a line with a host's URL. The work has succeeded by now, so a
// failure to learn the port only leaves the line out.
func openHint(ctx context.Context, node *client.Client, host string) string {
	about, err := node.Node(ctx)
	if err != nil {
		return ""
	}
	_, port, err := net.SplitHostPort(about.Listen)
	if err != nil {
		return ""
	}
	if port != "80" {
		host = net.JoinHostPort(host, port)
	}
	return "\nOpen http://" + host + "/"
}

func (c *console) hostListCommand() *cobra.Command {
	var app string
	cmd := command("list", "List hosts", "torpor host list --app notes",
		c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			hosts, err := node.AllHosts(ctx, app)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "APP", "STATE", "BUILD", "NODE"}}
			for _, h := range hosts {
				rows = append(rows, []string{h.Name, h.App, stateOf(h), shortID(h.Build), h.Node})
			}
			if len(hosts) == 0 && !c.json {
				c.notef("No hosts yet. Create one with: torpor host create NAME --app APP")
			}
			return c.result(hosts, "%s", table(rows))
		}))
	textVar(cmd, &app, "app", "list only the hosts of `APP`")
	return cmd
}

func stateOf(h wire.Host) string {
	if h.Reason == "" {
		return h.State
	}
	return h.State + " (" + h.Reason + ")"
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
	text := details([][2]string{
		{"Name", h.Name}, {"App", h.App}, {"State", stateOf(h)}, {"Transition", h.Transition},
		{"Fence", fence}, {"Process", process},
		{"Requests", fmt.Sprintf("%d in flight, %d waiting", h.InFlight, h.Waiting)},
		{"Build", h.Build}, {"Good build", h.GoodBuild}, {"Node", h.Node}, {"Region", h.Region},
		{"Incarnation", h.Incarnation}, {"Epoch", strconv.FormatUint(h.Epoch, 10)}, {"Saved point", h.Replication.Point},
		{"Replication", describeReplication(h.Replication)}, {"Created", timestamp(h.CreatedAt)},
	})
	if problems := h.Replication.Problems; len(problems) > 0 {
		text += "\n\nNot saved:"
		for _, problem := range problems {
			text += "\n  " + visible(problem, "")
		}
	}
	if f := h.LastFailure; f != nil {
		text += "\n\n" + indent(fmt.Sprintf("Last failure: %s, on build %s at %s\n%s", f.Reason, shortID(f.Build), timestamp(f.At), f.Message))
	}
	return c.result(h, "%s", text)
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

func (c *console) hostVerb(verb, doing, short string, do func(*client.Client, context.Context, string, client.Wait) (wire.Host, error), timeout time.Duration) *cobra.Command {
	var wait client.Wait
	return waitFlags(command(verb+" NAME", short, "torpor host "+verb+" acme.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.follow(ctx, node, doing+" "+args[0], args[0])
			host, err := do(node, ctx, args[0], wait)
			stop()
			if err != nil {
				return err
			}
			if wait.Detach {
				return c.result(host, "Asked %s to %s; it is %s now.", host.Name, verb, stateOf(host))
			}
			return c.result(host, "%s is %s.", host.Name, stateOf(host))
		})), &wait, timeout)
}
