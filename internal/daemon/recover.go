package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"torpor/cluster"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/disk"
	"torpor/internal/machine/ident"
	"torpor/internal/machine/nodedir"
	"torpor/internal/network/codec"
	"torpor/internal/network/mesh"
	"torpor/internal/node/recovery"
	"torpor/internal/serve/cli"
	"torpor/internal/storage/store"
)

// recoverReport is what recover prints under --json.
type recoverReport struct {
	Node    string   `json:"node"`
	Data    string   `json:"data"`
	Regions []string `json:"regions"`
	Apps    int      `json:"apps"`
	Hosts   int      `json:"hosts"`
	// Orphans names the hosts that have a record but got no claim.
	Orphans []string `json:"orphans"`
}

type recoverOptions struct {
	*options
	key  string
	skip []string
	all  bool
	yes  bool
}

func recoverCommand() *cobra.Command {
	opts := recoverOptions{options: defaultOptions()}
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Rebuild a cluster from its store, after losing the quorum or every machine",
		Long: "Fence every node of the old cluster, and make --data the first node of a new one that has\n" +
			"the apps and hosts in the store. On a survivor, stop its daemon first; it needs no --store or --key.",
		Example: "  torpor recover\n  torpor recover --store 's3://bucket/torpor?region=eu-west-1' --key cluster.key",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(readEnvironment(cmd.LocalNonPersistentFlags()), opts.check()); err != nil {
				return err
			}
			report, err := opts.recover(cmd)
			if err != nil {
				return err
			}
			if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
				return cli.PrintJSON(cmd.OutOrStdout(), report)
			}
			for _, name := range report.Orphans {
				_ = cli.Printf(cmd.ErrOrStderr(), "warning: an older or app-less life of %s got no claim; see: torpor host adopt", name) // the next line tells
			}
			return cli.Printf(cmd.OutOrStdout(), "recovered %d hosts of %d apps\nstart this node with: torpor serve --data %s\nthen join the others again, each with a new token",
				report.Hosts, report.Apps, report.Data)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.data, "data", opts.data, "`folder` of the node that starts the new cluster: a survivor's, or an empty one")
	flags.StringVar(&opts.store, "store", "", "`URL` of any region's store (default: the survivor's)")
	flags.StringVar(&opts.key, "key", "", "`file` with the cluster key (default: the survivor's cluster.key)")
	flags.StringVar(&opts.name, "name", "", "the node's `name` (default: the survivor's, or the machine's)")
	flags.StringSliceVar(&opts.roles, "roles", nil, "the node's `roles` (default: the survivor's with control, or all)")
	flags.StringSliceVar(&opts.skip, "skip-region", nil, "`regions` whose stores cannot be reached; their hosts can be adopted later")
	flags.BoolVar(&opts.all, "all-regions", false, "fence and take over the other regions even if --store is a copy")
	flags.BoolVar(&opts.yes, "yes", false, "do not ask on a terminal")
	return cmd
}

func (o recoverOptions) recover(cmd *cobra.Command) (report recoverReport, err error) {
	ctx := cmd.Context()
	if !nodedir.Exists(o.data) && (o.store == "" || o.key == "") {
		return report, cli.Usagef("%s is no node's data folder, so --store and --key are needed", o.data)
	}
	if len(o.roles) > 0 && !slices.Contains(o.roles, state.Control) {
		return report, cli.Usagef("the first node must have the role control")
	}
	dir, err := nodedir.Open(o.data, cmp.Or(o.name, machineName()), defaultRegion)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	key, err := nodedir.ReadKey(cmp.Or(o.key, dir.KeyFile()))
	if err != nil {
		return report, err
	}
	url, err := o.source(ctx, dir)
	if err != nil {
		return report, err
	}
	stores, err := recovery.Open(ctx, url, key, o.skip)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, stores.Close()) }()
	// The folder may have the only copy of its key. One whose founding never ended has nothing to lose.
	if own, err := nodedir.ReadKey(dir.KeyFile()); err == nil && own.Text() != key.Text() && dir.Stage != nodedir.Founding {
		return report, fault.New(fault.Conflict, "%s belongs to another cluster than the one that used the store; give --data an empty folder", dir.Path)
	}
	others := slices.DeleteFunc(stores.Regions(), func(name string) bool { return name == stores.Region })
	if len(others) > 0 && !o.all && stores.MayBeCopy(ctx) {
		return report, fault.New(fault.Conflict, "that store may be a copy, but those of the other regions are the ones in use, and would be fenced for good\n"+
			"for a drill, add --skip-region %s; to replace the cluster, add --all-regions", strings.Join(others, ","))
	}
	if err := o.confirm(cmd); err != nil {
		return report, err
	}
	dir.Name, dir.Region, dir.Identity.Store, dir.Stage = cmp.Or(o.name, dir.Name), stores.Region, stores.URL, nodedir.Recovering
	if len(o.roles) > 0 {
		dir.Roles = o.roles
	} else if len(dir.Roles) > 0 {
		dir.Roles = append(dir.Roles, state.Control)
	}
	dir.Roles, err = state.ParseRoles(dir.Roles)
	if err != nil {
		return report, err
	}
	if err := errors.Join(dir.SaveKey(key), dir.Save()); err != nil {
		return report, err
	}
	recovered, orphans, err := stores.TakeOver(ctx, ident.New())
	if err != nil {
		return report, err
	}
	report = recoverReport{Node: dir.Name, Data: dir.Path, Regions: stores.Regions(), Hosts: recovered.HostCount(), Orphans: []string{}}
	report.Apps = len(slices.Collect(recovered.Apps()))
	for _, c := range orphans {
		report.Orphans = append(report.Orphans, c.Name)
	}
	return report, foundRecovered(dir, recovered, o.certLifetime)
}

// source picks the store to recover from. A node prefers the one in its own folder to any twin, so this must too.
func (o recoverOptions) source(ctx context.Context, dir *nodedir.Dir) (string, error) {
	own := store.DirURL(dir.Store())
	url := cmp.Or(o.store, dir.Identity.Store, own)
	switch {
	case url == own || !recovery.Twins(ctx, own, url):
		return url, nil
	case o.store != "":
		return "", fault.New(fault.Conflict, "%s has its own copy of that store; give --data an empty folder, or leave out --store", dir.Path)
	}
	return own, nil
}

func (o recoverOptions) confirm(cmd *cobra.Command) error {
	input, isFile := cmd.InOrStdin().(*os.File)
	if o.yes || !isFile || !term.IsTerminal(int(input.Fd())) {
		return nil
	}
	if !cli.Confirm(cmd.Context(), input, cmd.ErrOrStderr(), "Every node of the old cluster will stop serving, for good. Go on?") {
		return fault.New(fault.Cancelled, "nothing was changed")
	}
	return nil
}

// foundRecovered makes dir the only member of a recovered cluster, under a new certificate authority.
func foundRecovered(dir *nodedir.Dir, recovered *state.State, lifetime time.Duration) (err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	m, err := mesh.Open(mesh.Config{Listener: listener, Dir: dir.Peers(), ID: dir.ID, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	if err := m.Found(recovered.Meta().ClusterID, dir.Roles, lifetime); err != nil {
		return err
	}
	recovered, _, err = recovered.Apply(1, time.Now(), state.Enroll{
		Name: dir.Name, ID: dir.ID, Region: dir.Region, Roles: dir.Roles, Key: m.Self().KeyHash(),
		Profile: state.Profile{Version: cli.Version(), Understands: codec.Capabilities()},
	})
	if err != nil {
		return err
	}
	if err := disk.RemoveAll(dir.Raft()); err != nil {
		return err
	}
	if err := cluster.Seed(dir.Raft(), dir.ID, recovered); err != nil {
		return err
	}
	dir.Stage, dir.Predecessors = "", recovered.Meta().Predecessors
	return dir.Save()
}
