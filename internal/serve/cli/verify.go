package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

func (c *console) verifyCommand() *cobra.Command {
	var sample int
	cmd := command("verify [NAME...]", "Restore hosts from the store into a scratch folder, and check their data",
		"torpor verify --sample 10\ntorpor verify acme.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			names, err := chooseHosts(ctx, node, args, sample)
			if err != nil {
				return err
			}
			return c.verify(ctx, node, names, len(args) > 0)
		}))
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case slices.Contains(args, ""):
			return errors.New("a host's name must not be empty")
		case cmd.Flags().Changed("sample") && sample < 1:
			return errors.New("--sample must be above zero")
		}
		return nil
	}
	cmd.Flags().IntVar(&sample, "sample", 0, "check only `N` of the hosts, chosen at random")
	return cmd
}

func chooseHosts(ctx context.Context, node *client.Client, names []string, sample int) ([]string, error) {
	if len(names) == 0 {
		hosts, err := node.AllHosts(ctx, wire.HostQuery{})
		if err != nil {
			return nil, err
		}
		for _, h := range hosts {
			if h.State != "deleting" {
				names = append(names, h.Name)
			}
		}
	}
	if sample > 0 && sample < len(names) {
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		names = names[:sample]
		slices.Sort(names)
	}
	return names, nil
}

func (c *console) verify(ctx context.Context, node *client.Client, names []string, named bool) error {
	results, bad := []wire.Verification{}, 0
	for i, name := range names {
		stop := c.busy(fmt.Sprintf("Verifying %s (%d of %d)", name, i+1, len(names)))
		result, err := node.Verify(ctx, name)
		stop()
		switch code := fault.CodeOf(err); {
		case code == fault.NotFound && !named:
			continue // it was deleted after the listing
		case code == fault.Internal, code == fault.Conflict, code == fault.DataDamaged,
			code == fault.Unavailable && !errors.Is(err, client.ErrNoAnswer):
			// One host's trouble must not hide the state of the others.
			result = wire.Verification{Host: name, Error: err.Error()}
		case err != nil:
			return err
		}
		results = append(results, result)
		if !result.OK {
			bad++
		}
		if !c.json {
			if err := c.printf("%s", describeVerification(result)); err != nil {
				return err
			}
		}
	}
	switch {
	case c.json:
		if err := c.printJSON(results); err != nil {
			return err
		}
	case len(results) == 0:
		c.notef("There are no hosts to verify.")
	case bad > 0:
		c.notef("%d of %s failed.", bad, count(len(results), "host"))
	}
	return Exit(min(bad, 1))
}

func describeVerification(v wire.Verification) string {
	switch {
	case !v.OK:
		return fmt.Sprintf("BAD  %s: %s", v.Host, visible(v.Error, ""))
	case v.Point == "":
		return fmt.Sprintf("ok   %s: no data yet", v.Host)
	}
	return fmt.Sprintf("ok   %s: %s", v.Host, Contents(v))
}

// Contents says what a verification found.
func Contents(v wire.Verification) string {
	return fmt.Sprintf("point %s, %s, %s, %s", v.Point, count(v.Files, "file"), count(v.Databases, "database"), size(v.Bytes))
}
