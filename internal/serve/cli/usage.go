package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// group makes a command that only holds others.
func group(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short}
	cmd.AddCommand(children...)
	return insistOnCommand(cmd)
}

// insistOnCommand makes a missing or misspelt subcommand wrong usage. Left to
// cobra, it would print help and exit 0.
func insistOnCommand(cmd *cobra.Command) *cobra.Command {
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
			insistOnCommand(cmd)
		case "help":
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

// explainFlag replaces the number parser's account of a bad value.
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

// require makes a flag mandatory.
func require(cmd *cobra.Command, flag string) {
	checkArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := checkArgs(cmd, args); err != nil || cmd.Flags().Changed(flag) {
			return err
		}
		value, _ := pflag.UnquoteUsage(cmd.Flags().Lookup(flag))
		return fmt.Errorf("%s needs --%s %s", cmd.CommandPath(), flag, value)
	}
}
