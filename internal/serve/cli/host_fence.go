package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) hostFenceCommand() *cobra.Command {
	var req wire.FenceRequest
	var wait client.Wait
	cmd := command("fence NAME --generation N [--exclusive | --owner ID]",
		"Close a host to requests, and prove its processes gone",
		"torpor host fence acme.localhost --generation 1 --owner backup",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			stop := c.busy("Fencing " + args[0])
			evidence, err := node.Fence(ctx, args[0], req, wait)
			stop()
			if errors.Is(err, client.ErrNoAnswer) {
				return fault.New(fault.FenceNotInstalled, "the state of the fence on %s is unknown: %w", args[0], err)
			}
			if err != nil {
				return err
			}
			fence := describeFence(wire.Fence{Generation: evidence.Generation, Owner: evidence.Owner})
			if evidence.Proof == "" {
				return c.result(evidence, "Fenced %s at %s. Its processes may still be running.", evidence.Host, fence)
			}
			return c.result(evidence, "Fenced %s at %s. Its processes are gone (%s).", evidence.Host, fence, evidence.Proof)
		}))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if req.Exclusive && req.Owner != "" {
			return Usagef("give --exclusive or --owner, not both; an owned fence is already exclusive")
		}
		return nil
	}
	cmd.Flags().Uint64Var(&req.Generation, "generation", 0, "the fence's generation `N`, above zero (required)")
	cmd.Flags().BoolVar(&req.Exclusive, "exclusive", false, "fail if any fence is held, instead of taking over a lower one")
	textVar(cmd, &req.Owner, "owner", "as --exclusive, but owner `ID` may repeat the call")
	require(cmd, "generation")
	return waitFlags(cmd, &wait, wire.DefaultFenceTimeout)
}

func (c *console) hostUnfenceCommand() *cobra.Command {
	var fence wire.Fence
	var wait client.Wait
	cmd := command("unfence NAME --generation N [--owner ID]", "Lift a host's fence",
		"torpor host unfence acme.localhost --generation 1 --owner backup",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			lift, err := node.Unfence(ctx, args[0], fence, wait.Timeout)
			if err != nil {
				return err
			}
			if !lift.Lifted {
				return c.result(lift, "%s had no fence to lift.", args[0])
			}
			return c.result(lift, "Lifted the fence on %s.", args[0])
		}))
	cmd.Flags().Uint64Var(&fence.Generation, "generation", 0, "the fence's exact generation `N` (required)")
	textVar(cmd, &fence.Owner, "owner", "the fence's owner `ID`, if it has one")
	require(cmd, "generation")
	return waitFlags(cmd, &wait, wire.DefaultTimeout)
}

func describeFence(f wire.Fence) string {
	if f.Owner == "" {
		return fmt.Sprintf("generation %d", f.Generation)
	}
	return fmt.Sprintf("generation %d, owned by %q", f.Generation, f.Owner)
}
