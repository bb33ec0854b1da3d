package cli

import (
	"context"
	"net"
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
		c.hostSetCommand(),
		c.hostVerb("wake", "Waking", "Wake a host", (*client.Client).Wake, wire.DefaultTimeout),
		c.hostVerb("sleep", "Stopping", "Put a host to sleep until its next request", (*client.Client).Sleep, wire.DefaultTimeout),
		c.hostVerb("hibernate", "Hibernating", "Pause an awake host, and give its memory to swap until its next request", (*client.Client).Hibernate, wire.DefaultTimeout),
		c.hostVerb("stop", "Stopping", "Stop a host, and refuse wakes until it is started", (*client.Client).Stop, wire.DefaultTimeout),
		c.hostVerb("start", "Starting", "Let a stopped host run again", (*client.Client).Start, wire.DefaultTimeout),
		c.hostVerb("restart", "Restarting", "Stop a host's processes and start them again", (*client.Client).Restart, wire.DefaultTimeout),
		c.hostVerb("evict", "Evicting", "Stop a host, and keep its data only in the store", (*client.Client).Evict, noTimeout),
		c.hostPointsCommand(),
		c.hostRestoreCommand(),
		c.hostExportCommand(),
		c.hostPinCommand(),
		c.hostVerb("unpin", "Unpinning", "Let a host follow its app's build again", (*client.Client).Unpin, wire.DefaultTimeout),
		c.hostRetryCommand(),
		c.hostAliasCommand(),
		c.hostMoveCommand(),
		c.change("adopt NAME", "Take in a host that only a store knows of", "torpor host adopt acme.localhost", c.adoptHost),
		c.hostFenceCommand(),
		c.hostUnfenceCommand(),
		c.hostDeleteCommand())
}

func (c *console) hostCreateCommand() *cobra.Command {
	req := wire.CreateHost{Labels: map[string]string{}}
	var variables VariableFlags
	var from string
	var wait client.Wait
	cmd := command("create NAME --app APP", "Create a host of an app",
		"torpor host create acme.localhost --app notes\ntorpor host create acme.localhost --app notes --import ./data\n"+
			"torpor host create acme.localhost --app notes --env PLAN=pro --secret-file acme.env --alias notes.acme.com --label plan=pro --idle 1h",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) (err error) {
			req.Name = args[0]
			req.Env, req.Secrets, err = variables.read(ctx, c)
			if err != nil {
				return err
			}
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
	cmd.Flags().StringSliceVar(&req.Aliases, "alias", nil, "let clients reach the host as `NAME` too; may be repeated")
	variables.AddTo(cmd)
	addLabelFlag(cmd, req.Labels)
	addSettingFlags(cmd, &req.Settings)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if from == "-" && variables.readsStdin() {
			return Usagef("standard input cannot give both the data and variables")
		}
		return nil
	}
	require(cmd, "app")
	return waitFlags(cmd, &wait, noTimeout)
}

func (c *console) createHost(ctx context.Context, node *client.Client, req wire.CreateHost, from string, timeout time.Duration) (wire.Host, error) {
	if from != "" {
		return c.importHost(ctx, node, req, from, timeout)
	}
	defer c.busy("Creating " + req.Name)()
	return node.CreateHostOnce(ctx, req, timeout)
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
	var query wire.HostQuery
	cmd := command("list", "List hosts", "torpor host list --app notes\ntorpor host list --node n2\ntorpor host list --problem any\ntorpor host list --label plan=pro",
		c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			hosts, err := node.AllHosts(ctx, query)
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "APP", "STATE", "BUILD", "NODE", "REGION"}}
			for _, h := range hosts {
				holder := h.Node
				if h.Target != "" && h.Target != h.Node {
					holder += " -> " + h.Target
				}
				rows = append(rows, []string{h.Name, h.App, stateAndProblemOf(h), shortID(h.Build), holder, h.Region})
			}
			narrowed := query.Node+query.Search+query.State+query.Problem != "" || len(query.Labels) > 0
			if len(hosts) == 0 && !narrowed && !c.json {
				c.notef("No hosts yet. Create one with: torpor host create NAME --app APP")
			}
			return c.result(hosts, "%s", table(rows))
		}))
	textVar(cmd, &query.App, "app", "list only the hosts of `APP`")
	textVar(cmd, &query.Node, "node", "list only the hosts that `NODE` holds")
	textVar(cmd, &query.Search, "search", "list only the hosts with `TEXT` in their name or in an alias")
	textVar(cmd, &query.State, "state", "list only the hosts in `STATE`, such as awake or down")
	textVar(cmd, &query.Problem, "problem", "list only the hosts with `PROBLEM`; any lists all that need an operator")
	cmd.Flags().StringArrayVar(&query.Labels, "label", nil, "list only the hosts with the label `KEY=VALUE`, or KEY with any value; may be repeated")
	return cmd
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
