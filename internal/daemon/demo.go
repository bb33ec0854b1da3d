package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"torpor/internal/core/config"
	"torpor/internal/sample"
	"torpor/internal/serve/service"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
)

const (
	sampleName = "sample-app"
	demoApp    = "guestbook"
	demoConfig = `name   = "` + demoApp + `"
run    = ["./torpor", "` + sampleName + `"]
health = "/healthz"
idle   = "10s"
`
	demoGuide = `Torpor is running a guest book for two customers. Each has its own process and SQLite file:

%[1]s
A host stops 10 s after its last request, and the next one wakes it with its entries intact.
Watch that in the dashboard, at http://%[2]s/
This prints the token that it asks for:

  cat %[3]s/admin.token

Or watch from another terminal:

  export TORPOR_API=http://%[2]s TORPOR_DATA=%[3]s
  %[4]s host list

Ctrl-C stops the demo and removes its data.
`
)

var demoHosts = []string{"acme.localhost", "globex.localhost"}

func sampleCommand() *cobra.Command {
	return &cobra.Command{Use: sampleName, Hidden: true, Run: func(*cobra.Command, []string) { sample.Main() }}
}

func demoCommand() *cobra.Command {
	opts := defaultOptions()
	opts.cluster = "127.0.0.1:0"
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Run a node with a sample app and two hosts, in a temporary folder",
		Example: "  torpor demo\n  torpor demo --listen 127.0.0.1:9090 --api 127.0.0.1:9091",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(readEnvironment(cmd.LocalNonPersistentFlags()), opts.check()); err != nil {
				return err
			}
			return inScratch(cmd.Context(), opts, "demo", func(n *node, scratch string) error { return n.runDemo(cmd, scratch) })
		},
	}
	opts.addAddressFlags(cmd.Flags())
	return cmd
}

func (n *node) runDemo(cmd *cobra.Command, scratch string) error {
	ctx := service.AsOperator(cmd.Context())
	program, err := os.Executable()
	if err == nil {
		err = n.deploySample(ctx, program, filepath.Join(scratch, "app"))
	}
	if err != nil {
		return errors.Join(err, n.close())
	}
	var links string
	for _, name := range demoHosts {
		links += fmt.Sprintf("  http://%s:%d\n", name, n.edgePort.Addr().(*net.TCPAddr).Port)
	}
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), demoGuide, links, n.apiPort.Addr(), n.opts.data, program) // the demo runs even if nobody reads
	return n.run(ctx)
}

// deploySample deploys this very program, so that the demo needs nothing else.
func (n *node) deploySample(ctx context.Context, program, dir string) error {
	code, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	if err := errors.Join(
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "torpor"), code, 0o700),
		os.WriteFile(filepath.Join(dir, config.FileName), []byte(demoConfig), 0o600),
	); err != nil {
		return err
	}
	source, err := build.Scan(dir)
	if err != nil {
		return err
	}
	if _, err := n.deploy(ctx, source, demoHosts[0]); err != nil {
		return err
	}
	if err := n.awaitRollout(ctx, source); err != nil {
		return err
	}
	_, err = n.service.CreateHost(ctx, wire.CreateHost{Name: demoHosts[1], App: demoApp}, "")
	return err
}
