package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"torpor/internal/serve/client"
)

// completionTimeout is how long a Tab key may wait for the node.
const completionTimeout = 2 * time.Second

// Usage lines and flags name what they take, and completions follow from those words.
var (
	// placeholders lists the words that mean the same in every command.
	placeholders = map[string]lister{"APP": appNames, "NODE": nodeNames, "REGION": regionNames, "ACCOUNT": accountNames, "TOKEN": tokenNames}
	// subjects says what a NAME or an ID is in a group of commands. Elsewhere it is a host.
	subjects = map[string]lister{"node": nodeNames, "region": regionNames, "account": accountNames, "token": tokenNames, "op": operationIDs}
	// newSubject lists the commands whose NAME does not exist yet.
	newSubject = map[string]bool{"host create": true, "host adopt": true, "region add": true, "account create": true, "token create": true}
)

// addCompletions lets shells complete the arguments and flags of cmd and the commands under it.
func (c *console) addCompletions(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		c.addCompletions(child)
	}
	if cmd.HasSubCommands() {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return c.argumentCompletion(cmd, argumentAt(cmd.Use, len(args)))(cmd, args, typed)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.NoOptDefVal == "" {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, c.flagCompletion(flag)) // the flag exists, and has none yet
		}
	})
}

// argumentAt returns the word that stands for an argument in a usage line, or "" if there is none.
func argumentAt(use string, position int) string {
	for i, word := range strings.Fields(use)[1:] {
		word, repeats := strings.CutSuffix(strings.Trim(word, "[]"), "...")
		if !isPlaceholder(word) {
			break
		}
		if i == position || repeats {
			return word
		}
	}
	return ""
}

func (c *console) argumentCompletion(cmd *cobra.Command, word string) cobra.CompletionFunc {
	group := cmd.Parent().Name()
	switch {
	case word == "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case placeholders[word] != nil:
		return c.fromNode(placeholders[word])
	case word == "HOST":
		return c.fromNode(hostNames)
	case word != "NAME" && word != "ID", newSubject[group+" "+cmd.Name()]:
		return cobra.NoFileCompletions
	case subjects[group] != nil:
		return c.fromNode(subjects[group])
	}
	return c.fromNode(hostNames)
}

func (c *console) flagCompletion(flag *pflag.Flag) cobra.CompletionFunc {
	word, _ := pflag.UnquoteUsage(flag)
	switch {
	case word == "NAMES":
		return eachInList(c.fromNode(hostNames))
	case flag.Name == "host":
		return c.fromNode(hostNames)
	case word == "FILE", word == "PATH":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case word == "ROLE":
		return oneOf("read", "deploy", "hosts", "customers", "admin")
	case word == "ROLES":
		return eachInList(oneOf("control", "worker", "edge"))
	case strings.Contains(word, "|"):
		return oneOf(strings.Split(word, "|")...)
	case placeholders[word] != nil:
		return c.fromNode(placeholders[word])
	}
	return cobra.NoFileCompletions
}

func oneOf(words ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return startingWith(typed, words), cobra.ShellCompDirectiveNoFileComp
	}
}

// eachInList completes the last item of a list with commas.
func eachInList(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		earlier := typed[:strings.LastIndexByte(typed, ',')+1]
		choices, directive := complete(cmd, args, typed[len(earlier):])
		for i := range choices {
			choices[i] = earlier + choices[i]
		}
		return choices, directive
	}
}

// fromNode offers nothing if the node fails, since a message would land in the middle of the user's line.
func (c *console) fromNode(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_ = c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			names, err := list(ctx, node, typed)
			choices = startingWith(typed, names)
			return err
		})(ctx, nil)
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}

func startingWith(typed string, names []string) (fitting []string) {
	for _, name := range names {
		if strings.HasPrefix(name, typed) {
			fitting = append(fitting, name)
		}
	}
	return fitting
}
