package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"torpor/internal/core/config"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/sample"
	"torpor/internal/serve/wire"
	"torpor/internal/system/build"
	"torpor/internal/system/disk"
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

%s
A host stops 10 s after its last request, and the next one wakes it with its entries intact.
To watch that from another terminal:

  export TORPOR_API=http://%s TORPOR_DATA=%s
  %s host list

Ctrl-C stops the demo and removes its data.
`
)

var demoHosts = []string{"acme.localhost", "globex.localhost"}

func sampleCommand() *cobra.Command {
	return &cobra.Command{Use: sampleName, Hidden: true, Run: func(*cobra.Command, []string) { sample.Main() }}
}

func demoCommand() *cobra.Command {
	opts := defaultOptions()
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Run a node with a sample app and two hosts, in a temporary folder",
		Example: "  torpor demo\n  torpor demo --listen 127.0.0.1:9090 --api 127.0.0.1:9091",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(readEnvironment(cmd.LocalNonPersistentFlags()), opts.check()); err != nil {
				return err
			}
			scratch, err := os.MkdirTemp("", "torpor-demo-")
			if err != nil {
				return err
			}
			return errors.Join(runDemo(cmd, opts, scratch), disk.RemoveAll(scratch))
		},
	}
	opts.addAddressFlags(cmd.Flags())
	return cmd
}

func runDemo(cmd *cobra.Command, opts *options, scratch string) error {
	ctx := cmd.Context()
	opts.data, opts.logLevel = filepath.Join(scratch, "node"), slog.LevelError
	n, err := start(ctx, opts, opts.logger())
	if err != nil {
		return err
	}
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
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), demoGuide, links, n.apiPort.Addr(), opts.data, program) // the demo runs even if nobody reads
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
	archive, packer := io.Pipe()
	go func() { packer.CloseWithError(source.WriteArchive(packer, func(int64) {})) }()
	_, err = n.builds.Put(source.ID, archive)
	if err := errors.Join(err, archive.Close()); err != nil {
		return err
	}
	if _, err := n.service.Deploy(ctx, demoApp, wire.Deploy{Build: source.ID, Host: demoHosts[0]}); err != nil {
		return err
	}
	after, err := n.cluster.Await(ctx, func(s *state.State) bool { return len(s.RollingOut()) == 0 })
	if err != nil {
		return err
	}
	if app, _ := after.App(source.Config.Name); app.Rollout.Phase == rollout.Failed {
		return errors.New(app.Rollout.Message)
	}
	_, err = n.service.CreateHost(ctx, wire.CreateHost{Name: demoHosts[1], App: demoApp}, "")
	return err
}
