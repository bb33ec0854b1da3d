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

func (c *console) nodeCommand() *cobra.Command {
	return group("node", "List, admit, drain and remove nodes",
		command("list", "List the cluster's nodes", "torpor node list", c.withNode(c.listNodes)),
		command("losses", "List the latest times that a node with hosts was lost", "torpor node losses", c.withNode(c.listLosses)),
		c.nodeLossCommand(), c.nodeTokenCommand(), c.nodeDrainCommand(), c.nodeFenceCommand(),
		c.change("undrain NAME", "Let a node take hosts again", "torpor node undrain n2", c.undrain),
		c.change("remove NAME", "Remove a node from the cluster", "torpor node drain n2\ntorpor node remove n2", c.removeNode))
}

func (c *console) listNodes(ctx context.Context, node *client.Client, _ []string) error {
	list, err := node.Nodes(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "REGION", "ROLES", "STATE", "RAFT", "HOSTS", "AWAKE", "ADDRESS", "VERSION"}}
	for _, m := range list.Nodes {
		raft := ""
		if m.Leader {
			raft = "leader"
		} else if m.Voter {
			raft = "voter"
		}
		rows = append(rows, []string{
			m.Name, m.Region, strings.Join(m.Roles, ","), memberState(m), raft,
			strconv.Itoa(m.Hosts), strconv.Itoa(m.Awake), m.Address, m.Version,
		})
	}
	defer c.warn(list.Warnings)
	defer c.hintAtLosses(list.Losses)
	return c.result(list.Nodes, "%s", table(rows))
}

func memberState(m wire.Member) string {
	var notes []string
	if m.Reason != "" {
		notes = append(notes, m.Reason)
	}
	if m.Answers != nil && *m.Answers {
		notes = append(notes, "answers")
	}
	if m.Draining && !strings.HasPrefix(m.State, "drain") {
		notes = append(notes, "draining")
	}
	if m.StoreDown {
		notes = append(notes, "store down")
	}
	if len(notes) == 0 {
		return m.State
	}
	return m.State + " (" + strings.Join(notes, ", ") + ")"
}

func (c *console) nodeTokenCommand() *cobra.Command {
	var req wire.NewJoinToken
	var roles string
	var ttl time.Duration
	cmd := c.change("token", "Print a token with which one node can join",
		"torpor node token\ntorpor node token --roles worker,edge --region eu --ttl 10m",
		func(ctx context.Context, node *client.Client, _ []string, timeout time.Duration) error {
			if roles != "" {
				for role := range strings.SplitSeq(roles, ",") {
					req.Roles = append(req.Roles, strings.TrimSpace(role))
				}
			}
			req.TTL = (*durationFlag)(&ttl).String()
			token, err := node.CreateJoinToken(ctx, req, timeout)
			if err != nil {
				return err
			}
			c.warn(token.Warnings)
			c.hintf("It admits one node until %s. On that node, run: torpor serve --join TOKEN", timestamp(token.Expires))
			return c.result(token, "%s", token.Token)
		})
	textVar(cmd, &roles, "roles", "the `ROLES` that the node may take, of control,worker,edge (default any)")
	textVar(cmd, &req.Region, "region", "the `REGION` that the node must join")
	cmd.Flags().Var((*durationFlag)(&ttl), "ttl", "how long the token lasts (default 1h)")
	return cmd
}

func (c *console) nodeDrainCommand() *cobra.Command {
	var wait client.Wait
	return waitFlags(command("drain NAME", "Move every host off a node, and place no more there", "torpor node drain n2",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			label := "Draining " + args[0]
			stop := c.watch(ctx, label, func(ctx context.Context) string {
				list, _ := node.Nodes(ctx) // a failed poll only hides the count
				for _, m := range list.Nodes {
					if m.Name == args[0] {
						return fmt.Sprintf("%s: %s left", label, count(m.Hosts, "host"))
					}
				}
				return ""
			})
			m, err := node.Drain(ctx, args[0], wait)
			stop()
			if err != nil {
				return err
			}
			if m.Hosts > 0 {
				return c.result(m, "%s is draining, with %s left. Follow it with: torpor node list", m.Name, count(m.Hosts, "host"))
			}
			return c.result(m, "%s is drained, and takes no hosts until: torpor node undrain %s", m.Name, m.Name)
		})), &wait, noTimeout)
}

func (c *console) nodeFenceCommand() *cobra.Command {
	var wait client.Wait
	return waitFlags(command("fence NAME", "End a node's enrollment, so that others may take its hosts", "torpor node fence n2",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Fencing " + args[0])
			m, err := node.FenceNode(ctx, args[0], wait)
			stop()
			if err != nil {
				return err
			}
			if wait.Detach {
				return c.result(m, "Asked to fence %s; it is %s now.", m.Name, memberState(m))
			}
			return c.result(m, "Fenced %s. Other nodes may take its hosts.", m.Name)
		})), &wait, wire.DefaultFenceTimeout)
}

func (c *console) undrain(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	m, err := node.Undrain(ctx, args[0], timeout)
	if err != nil {
		return err
	}
	return c.result(m, "%s is %s.", m.Name, memberState(m))
}

func (c *console) removeNode(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
	stop := c.busy("Removing " + args[0])
	err := node.RemoveNode(ctx, args[0], timeout)
	stop()
	if err != nil {
		return err
	}
	return c.result(deletion{Name: args[0], Deleted: true}, "Removed node %s.", args[0])
}
