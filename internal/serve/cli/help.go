package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// group makes a command that only has subcommands. It borrows an example from each of the first three.
func group(name, short string, children ...*cobra.Command) *cobra.Command {
	var examples []string
	for _, child := range children[:min(len(children), 3)] {
		first, _, _ := strings.Cut(child.Example, "\n")
		examples = append(examples, first)
	}
	cmd := &cobra.Command{Use: name, Short: short, Example: strings.Join(examples, "\n")}
	cmd.AddCommand(children...)
	return requireSubcommand(cmd)
}

// requireSubcommand makes a missing or misspelt subcommand wrong usage. Left to
// cobra, it would print help and exit 0.
func requireSubcommand(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.RunE, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, needCommand, 2
	return cmd
}

func needCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		var choices []string
		for _, child := range cmd.Commands() {
			choices = append(choices, child.Name())
		}
		return Usagef("%s needs a command: %s", cmd.CommandPath(), strings.Join(choices, ", "))
	}
	hint := ""
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		hint = fmt.Sprintf("; did you mean %s?", strings.Join(near, " or "))
	}
	return Usagef("%s has no command %q%s", cmd.CommandPath(), args[0], hint)
}

// addHelpAndCompletion adds cobra's own commands, made to refuse what they do not know.
func addHelpAndCompletion(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			explainCompletion(requireSubcommand(cmd))
		case "help":
			cmd.Short, cmd.Long, cmd.Example = "Explain a command", "", "  torpor help host restore"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				if err == nil && len(rest) > 0 && topic.HasSubCommands() {
					return needCommand(topic, rest)
				}
				return err
			}
		}
	}
}

func explainCompletion(cmd *cobra.Command) {
	places := map[string]string{
		"bash": "~/.local/share/bash-completion/completions/torpor", "zsh": `"${fpath[1]}/_torpor"`,
		"fish": "~/.config/fish/completions/torpor.fish", "powershell": "torpor.ps1",
	}
	var examples []string
	for _, shell := range cmd.Commands() {
		shell.Short, shell.Long = "Print the script for "+shell.Name(), ""
		shell.Example = "  torpor completion " + shell.Name() + " > " + places[shell.Name()]
		examples = append(examples, shell.Example)
	}
	cmd.Short, cmd.Example = "Print a script with which a shell completes commands and names", strings.Join(examples, "\n")
	cmd.Long = cmd.Short + ".\nSave it where the shell looks, and start a new shell. Bash needs the package bash-completion."
}

// explainFlag replaces the number parser's error for a bad value.
func explainFlag(_ *cobra.Command, err error) error {
	bad, isValue := errors.AsType[*pflag.InvalidValueError](err)
	cause, isParse := errors.AsType[*strconv.NumError](err)
	if !isValue || !isParse {
		return err
	}
	want := "a whole number"
	switch {
	case cause.Func == "ParseBool":
		want = "true or false"
	case errors.Is(cause, strconv.ErrRange):
		want = "a smaller number"
	case cause.Func == "ParseUint":
		want = "a whole number above zero"
	}
	return fmt.Errorf("--%s takes %s, not %q", bad.GetFlag().Name, want, bad.GetValue())
}
