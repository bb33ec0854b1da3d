package cli_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"torpor/internal/serve/cli"
	"torpor/internal/serve/daemon"
)

func mentions(t *testing.T, page, words string) {
	t.Helper()
	text, err := os.ReadFile("../../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(regexp.QuoteMeta(words) + `[^\w-]`).Match(text) {
		t.Errorf("docs/%s does not name %s", page, words)
	}
}

func TestTheManualNamesEveryCommandAndFlag(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		mentions(t, "cli.md", cmd.CommandPath())
		page := "cli.md"
		switch cmd.Name() {
		case "completion":
			return
		case "serve", "demo":
			page = "node.md"
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { mentions(t, page, "--"+flag.Name) })
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(cli.Root(daemon.Commands()...))
}
