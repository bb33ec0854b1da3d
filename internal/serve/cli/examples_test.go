package cli_test

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"torpor/internal/daemon"
	"torpor/internal/serve/cli"
)

func everyCommand(cmd *cobra.Command) (all []*cobra.Command) {
	if cmd.Hidden {
		return nil
	}
	for _, child := range cmd.Commands() {
		all = append(all, everyCommand(child)...)
	}
	return append(all, cmd)
}

var shellWord = regexp.MustCompile(`'([^']*)'|"([^"]*)"|(\S+)`)

// arguments splits a line as a shell would, up to its first pipe or redirection.
func arguments(line string) (words []string) {
	for _, match := range shellWord.FindAllStringSubmatch(line, -1) {
		if strings.ContainsAny(match[3], "|<>") {
			break
		}
		words = append(words, match[1]+match[2]+match[3])
	}
	return words
}

// parse takes a line through every check of its flags and arguments, and stops short of the command's work.
func parse(line string) (*cobra.Command, error) {
	words := arguments(line)
	root := cli.Root(daemon.Commands()...)
	if len(words) == 0 || words[0] != root.Name() {
		return root, cli.Usagef("it is no torpor command")
	}
	for _, cmd := range everyCommand(root) {
		if !cmd.HasSubCommands() {
			cmd.RunE = func(*cobra.Command, []string) error { return nil }
		}
	}
	root.SetOut(io.Discard)
	root.SetArgs(words[1:])
	return root.ExecuteC()
}

func TestEveryCommandHasAnExampleOfItselfAndEveryExampleParses(t *testing.T) {
	for _, cmd := range everyCommand(cli.Root(daemon.Commands()...)) {
		own := false
		for line := range strings.Lines(cmd.Example) {
			found, err := parse(line)
			if err != nil {
				t.Errorf("%s --help: %s: %v", cmd.CommandPath(), strings.TrimSpace(line), err)
			}
			own = own || strings.HasPrefix(found.CommandPath()+" ", cmd.CommandPath()+" ")
		}
		if !own {
			t.Errorf("%s --help has no example of that command", cmd.CommandPath())
		}
	}
}

func TestAWrongExampleDoesNotParse(t *testing.T) {
	for _, line := range []string{
		"torpor host lst", "torpor host list --nope", "torpor host create a", "torpor host move a", "torpor serve --max-hold soon", "ls",
	} {
		if _, err := parse(line); err == nil {
			t.Errorf("%s parses", line)
		}
	}
}

func TestWithoutLinuxEachCommandOfANodeSaysWhyItCannotRun(t *testing.T) {
	for _, cmd := range daemon.Commands() {
		if cmd.Hidden {
			continue
		}
		root := cli.Root(cli.LinuxOnly()...)
		root.SetArgs([]string{cmd.Name(), "--data", "folder", "--yes"})
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), "torpor "+cmd.Name()+" needs Linux") {
			t.Errorf("torpor %s: %v", cmd.Name(), err)
		}
	}
}
