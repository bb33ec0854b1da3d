package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// Version is the version that the Go toolchain stamped on this binary, or "dev".
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func (c *console) versionCommand() *cobra.Command {
	return command("version", "Print this program's version", "torpor version",
		func(context.Context, []string) error { return c.printVersion() })
}

func (c *console) printVersion() error {
	about := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	return c.result(about, "torpor %s (%s, %s)", about.Version, about.Go, about.Platform)
}
