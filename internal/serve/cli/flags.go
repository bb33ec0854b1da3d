package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"torpor/internal/core/config"
	"torpor/internal/serve/client"
)

// noTimeout is the default for work whose time depends on the size of the data.
const noTimeout time.Duration = 0

// waitFlags adds --detach and --timeout.
func waitFlags(cmd *cobra.Command, wait *client.Wait, byDefault time.Duration) *cobra.Command {
	wait.Timeout = byDefault
	cmd.Flags().BoolVar(&wait.Detach, "detach", false, "return once the node has accepted the work")
	cmd.Flags().Var((*durationFlag)(&wait.Timeout), "timeout", "how long to wait for the result")
	return cmd
}

type durationFlag time.Duration

func (t *durationFlag) Type() string { return "duration" }

func (t *durationFlag) String() string {
	if time.Duration(*t) == noTimeout {
		return ""
	}
	return time.Duration(*t).String()
}

func (t *durationFlag) Set(text string) error {
	d, err := config.ParseDuration(text)
	if err != nil {
		return err
	}
	if d <= 0 {
		return errors.New("the duration must be above zero")
	}
	*t = durationFlag(d)
	return nil
}

// textFlag is a string that may not be given empty. An unset shell variable
// must not turn an owned fence into a takeover, or drop the guard of a delete.
type textFlag string

func (t *textFlag) String() string { return string(*t) }

func (t *textFlag) Type() string { return "string" }

func (t *textFlag) Set(text string) error {
	if text == "" {
		return errors.New("it must not be empty")
	}
	*t = textFlag(text)
	return nil
}

func textVar(cmd *cobra.Command, value *string, name, usage string) {
	cmd.Flags().Var((*textFlag)(value), name, usage)
}

// parsedFlag is a flag that sets a field only if it is given.
type parsedFlag struct{ set func(string) error }

func (parsedFlag) String() string { return "" }

func (parsedFlag) Type() string { return "string" }

func (f parsedFlag) Set(text string) error { return f.set(strings.TrimSpace(text)) }

func switchFlag(value **bool) parsedFlag {
	return parsedFlag{func(text string) error {
		on, known := map[string]bool{"on": true, "true": true, "off": false, "false": false}[strings.ToLower(text)]
		*value = &on
		if !known {
			return errors.New("the value must be on or off")
		}
		return nil
	}}
}

func numberFlag(value **int) parsedFlag {
	return parsedFlag{func(text string) error {
		n, err := strconv.Atoi(text)
		*value = &n
		if err != nil {
			return errors.New("it must be a whole number")
		}
		return nil
	}}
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

// trimmed drops the spaces and the empty items of a list as people type it.
func trimmed(items []string) (clean []string) {
	for _, item := range items {
		item = strings.TrimSpace(item)
		if item != "" {
			clean = append(clean, item)
		}
	}
	return clean
}

// countVar adds a flag that takes no negative number.
func countVar(cmd *cobra.Command, value *int, name string, byDefault int, usage string) {
	cmd.Flags().IntVar(value, name, byDefault, usage)
	checkArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *value < 0 {
			return fmt.Errorf("--%s must not be negative", name)
		}
		return checkArgs(cmd, args)
	}
}
