package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// stamp is set by the linker in "make dist".
var stamp string

// Version returns the version of the release, or else the one that Go derived from the checkout, or else "dev".
func Version() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func (c *console) versionCommand() *cobra.Command {
	return command("version", "Print this program's version", "torpor version\ntorpor version --json",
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
