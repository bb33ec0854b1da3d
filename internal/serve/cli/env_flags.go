package cli

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// VariableFlags give variables and secrets to a command that is not "env set".
type VariableFlags struct{ plain, secret variableSource }

type variableSource struct {
	args []string
	file string
}

// AddTo adds the flags to a command that takes one argument.
func (f *VariableFlags) AddTo(cmd *cobra.Command) {
	// These flags take any text, since pflag would quote a value that it refuses.
	cmd.Flags().StringArrayVar(&f.plain.args, "env", nil, "set the variable `KEY=VALUE`, or KEY to its value in this environment; may be repeated")
	cmd.Flags().StringArrayVar(&f.secret.args, "secret", nil, "set the secret `KEY` to its value in this environment, where ps does not show it, or KEY=VALUE; may be repeated")
	textVar(cmd, &f.plain.file, "env-file", "set the variables in `FILE`, a .env file, or - for standard input")
	textVar(cmd, &f.secret.file, "secret-file", "set the secrets in `FILE`, a .env file, or - for standard input")
	f.quoteNoStrayValue(cmd)
}

// quoteNoStrayValue keeps the value in "--secret KEY VALUE" out of the error, where it passes for an argument or a flag.
func (f *VariableFlags) quoteNoStrayValue(cmd *cobra.Command) {
	checkArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(f.secret.args) > 0 && len(args) > 1 {
			return errors.New("there is an argument too many; give a secret as --secret KEY, or --secret KEY=VALUE")
		}
		return checkArgs(cmd, args)
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		_, ofKnownFlag := errors.AsType[*pflag.InvalidValueError](err)
		if len(f.secret.args) > 0 && !ofKnownFlag {
			return explainFlagWithoutValue(cmd, err)
		}
		return explainFlag(cmd, err)
	})
}

// Read returns what the flags give, for a command that has the process's own input and environment.
func (f *VariableFlags) Read(cmd *cobra.Command) (all []wire.Variable, _ error) {
	plain, secrets, err := f.read(cmd.Context(), &console{stdin: cmd.InOrStdin(), lookupEnv: os.LookupEnv})
	for _, name := range slices.Sorted(maps.Keys(plain)) {
		all = append(all, wire.Variable{Name: name, Value: plain[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		all = append(all, wire.Variable{Name: name, Value: secrets[name], Secret: true})
	}
	return all, err
}

func (f *VariableFlags) readsStdin() bool { return f.plain.file == "-" || f.secret.file == "-" }

func (f *VariableFlags) read(ctx context.Context, c *console) (plain, secrets map[string]string, err error) {
	if f.plain.file == "-" && f.secret.file == "-" {
		return nil, nil, Usagef("--env-file and --secret-file cannot both read standard input")
	}
	plain, err = f.plain.read(ctx, c, "--env")
	if err != nil {
		return nil, nil, err
	}
	secrets, err = f.secret.read(ctx, c, "--secret")
	if err != nil {
		return nil, nil, err
	}
	for name := range secrets {
		if _, both := plain[name]; both {
			return nil, nil, fault.New(fault.Invalid, "%s is given both as a variable and as a secret", name)
		}
	}
	return plain, secrets, nil
}

// read names an argument that is wrong only by its place, since it may be a secret that lacks its key.
func (s variableSource) read(ctx context.Context, c *console, flag string) (map[string]string, error) {
	if len(s.args) == 0 && s.file == "" {
		return nil, nil
	}
	var pairs []string
	for i, arg := range s.args {
		key, value, hasValue := strings.Cut(arg, "=")
		if !variableName.MatchString(key) {
			return nil, Usagef("%s number %d has a bad key: %s", flag, i+1, keyRule)
		}
		if !hasValue {
			value = c.getenv(key)
		}
		if !hasValue && value == "" {
			return nil, Usagef("%s number %d names no variable that has a value here; export it, or write KEY=VALUE", flag, i+1)
		}
		pairs = append(pairs, key+"="+value)
	}
	set, err := c.variables(ctx, s.file, pairs, false)
	values := map[string]string{}
	for _, v := range set {
		values[v.Name] = v.Value
	}
	return values, err
}
