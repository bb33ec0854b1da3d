package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"torpor/internal/daemon"
	"torpor/internal/serve/cli"
)

const docs = "../../../docs/"

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mentions(text, words string) bool {
	return regexp.MustCompile(regexp.QuoteMeta(words) + `([^\w-]|$)`).MatchString(text)
}

// rowOf returns the cells of the table of commands that name cmd.
func rowOf(page string, cmd *cobra.Command) (row string) {
	for line := range strings.Lines(page) {
		if usage, _, _ := strings.Cut(line, "` | "); strings.HasPrefix(line, "| `torpor ") && mentions(usage, "`"+cmd.CommandPath()) {
			row += usage + "\n"
		}
	}
	return row
}

func TestTheManualHasARowForEveryCommandWithItsFlags(t *testing.T) {
	page := read(t, docs+"cli.md")
	nodePages := read(t, docs+"node.md") + read(t, docs+"limits.md")
	root := cli.Root(daemon.Commands()...)
	for _, cmd := range everyCommand(root) {
		if cmd == root || cmd.Parent().Name() == "completion" {
			continue
		}
		row := rowOf(page, cmd)
		if row == "" {
			t.Errorf("docs/cli.md has no row for %s", cmd.CommandPath())
		}
		cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
			where, text := "its row in docs/cli.md", row
			switch {
			case cmd.Name() == "serve":
				where, text = "docs/node.md and docs/limits.md", nodePages
			case cmd.Name() == "recover", flag.Name == "detach", flag.Name == "timeout":
				where, text = "docs/cli.md", page
			}
			if !mentions(text, "--"+flag.Name) {
				t.Errorf("%s --%s is missing from %s", cmd.CommandPath(), flag.Name, where)
			}
		})
	}
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if !mentions(page, "--"+flag.Name) {
			t.Errorf("--%s is missing from docs/cli.md", flag.Name)
		}
	})
}

var (
	// quotedCommand finds a command at the start of a code span, or of a line in a code block.
	quotedCommand = regexp.MustCompile("(?m)(?:^ *|`|\\$\\(|\\bsudo )torpor ((?:[^`#|&;\n]|\\\\\\|)+)")
	longFlag      = regexp.MustCompile(`(?:^|[ \[(])--([a-z][a-z-]*)`)
	commandWord   = regexp.MustCompile(`^[a-z]+$`)
)

// unknownCommands returns the commands and flags in text that torpor does not have, and how many commands it looked at.
func unknownCommands(text string) (unknown []string, seen int) {
	root := cli.Root(daemon.Commands()...)
	for _, match := range quotedCommand.FindAllStringSubmatch(text, -1) {
		seen++
		line, _, _ := strings.Cut(match[1], " -- ")
		cmd := root
		for _, word := range strings.Fields(line) {
			if !cmd.HasSubCommands() || !commandWord.MatchString(word) {
				break
			}
			i := slices.IndexFunc(cmd.Commands(), func(child *cobra.Command) bool { return child.Name() == word })
			if i < 0 {
				unknown = append(unknown, cmd.CommandPath()+" "+word)
				break
			}
			cmd = cmd.Commands()[i]
		}
		for _, flag := range longFlag.FindAllStringSubmatch(line, -1) {
			if flag[1] != "help" && cmd.Flag(flag[1]) == nil {
				unknown = append(unknown, cmd.CommandPath()+" --"+flag[1])
			}
		}
	}
	return unknown, seen
}

func TestTheManualQuotesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	pages, err := filepath.Glob(docs + "*.md")
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, page := range append(pages, docs+"../README.md") {
		if filepath.Base(page) == "store-format.md" {
			continue // it quotes the labels that keys are derived with, which look like commands
		}
		unknown, seen := unknownCommands(read(t, page))
		total += seen
		if len(unknown) > 0 {
			t.Errorf("%s quotes %q", filepath.Base(page), unknown)
		}
	}
	if total < 100 {
		t.Errorf("only %d commands were found in the manual", total)
	}
	unknown, _ := unknownCommands("Run `torpor host lst`, or:\n```\ntorpor host list --app a [--nope]\n```")
	if want := []string{"torpor host lst", "torpor host list --nope"}; !slices.Equal(unknown, want) {
		t.Errorf("found %q, want %q", unknown, want)
	}
}
