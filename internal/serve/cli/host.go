package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) hostCommand() *cobra.Command {
	return group("host", "Create, inspect and control hosts",
		c.hostCreateCommand(),
		c.hostListCommand(),
		command("show NAME", "Show a host, without waking it", "torpor host show acme.localhost", c.withNode(c.showHost)),
		c.hostVerb("wake", "Waking", "Wake a host", (*client.Client).Wake),
		c.hostVerb("sleep", "Stopping", "Put a host to sleep until its next request", (*client.Client).Sleep),
		c.hostVerb("stop", "Stopping", "Stop a host, and refuse wakes until it is started", (*client.Client).Stop),
		c.hostVerb("start", "Starting", "Let a stopped host run again", (*client.Client).Start),
		c.hostVerb("restart", "Restarting", "Stop a host's processes and start them again", (*client.Client).Restart),
		c.hostFenceCommand(),
		c.hostUnfenceCommand(),
		c.hostDeleteCommand())
}

func (c *console) hostCreateCommand() *cobra.Command {
	var req wire.CreateHost
	var wait client.Wait
	cmd := command("create NAME --app APP", "Create a host of an app", "torpor host create acme.localhost --app notes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			req.Name = args[0]
			stop := c.busy("Creating " + req.Name)
			host, err := node.CreateHost(ctx, req, rand.Text(), wait.Timeout)
			stop()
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
	require(cmd, "app")
	return waitFlags(cmd, &wait, wire.DefaultTimeout)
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
		{"Incarnation", h.Incarnation}, {"Epoch", strconv.FormatUint(h.Epoch, 10)}, {"Created", timestamp(h.CreatedAt)},
	})
	if f := h.LastFailure; f != nil {
		text += "\n\n" + indent(fmt.Sprintf("Last failure: %s, on build %s at %s\n%s", f.Reason, shortID(f.Build), timestamp(f.At), f.Message))
	}
	return c.result(h, "%s", text)
}

func (c *console) hostVerb(verb, doing, short string, do func(*client.Client, context.Context, string, client.Wait) (wire.Host, error)) *cobra.Command {
	var wait client.Wait
	return waitFlags(command(verb+" NAME", short, "torpor host "+verb+" acme.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy(doing + " " + args[0])
			host, err := do(node, ctx, args[0], wait)
			stop()
			if err != nil {
				return err
			}
			if wait.Detach {
				return c.result(host, "Asked %s to %s; it is %s now.", host.Name, verb, stateOf(host))
			}
			return c.result(host, "%s is %s.", host.Name, stateOf(host))
		})), &wait, wire.DefaultTimeout)
}
