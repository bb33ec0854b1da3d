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

func mentions(t *testing.T, words string, pages ...string) {
	t.Helper()
	for _, page := range pages {
		text, err := os.ReadFile("../../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		if regexp.MustCompile(regexp.QuoteMeta(words) + `[^\w-]`).Match(text) {
			return
		}
	}
	t.Errorf("%s is not named in docs/%v", words, pages)
}

func TestTheManualNamesEveryCommandAndFlag(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		mentions(t, cmd.CommandPath(), "cli.md")
		pages := []string{"cli.md"}
		switch cmd.Name() {
		case "completion":
			return
		case "serve", "demo":
			pages = []string{"node.md", "limits.md"}
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { mentions(t, "--"+flag.Name, pages...) })
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(cli.Root(daemon.Commands()...))
}
