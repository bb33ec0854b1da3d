package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// envScope is the flags that the env commands share.
type envScope struct {
	app, host string
	secret    bool
	newApp    bool
	wait      client.Wait
}

func (s *envScope) flags(cmd *cobra.Command, secretUsage string) *cobra.Command {
	textVar(cmd, &s.app, "app", "the `APP` whose variables these are; with --host it may be left out")
	textVar(cmd, &s.host, "host", "only for the host `NAME`")
	cmd.Flags().BoolVar(&s.secret, "secret", false, secretUsage)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if s.app == "" && s.host == "" {
			return Usagef("%s needs --app APP or --host NAME", cmd.CommandPath())
		}
		return nil
	}
	return cmd
}

// findApp fills in the app of the host, if it was left out.
func (s *envScope) findApp(ctx context.Context, node *client.Client) error {
	if s.app != "" {
		return nil
	}
	host, err := node.Host(ctx, s.host)
	s.app = host.App
	return err
}

func (c *console) envCommand() *cobra.Command {
	cmd := group("env", "Set, unset and list the variables of an app or a host", c.envSetCommand(), c.envUnsetCommand(), c.envListCommand())
	cmd.SetFlagErrorFunc(explainFlagWithoutValue)
	return cmd
}

// explainFlagWithoutValue quotes no argument, since a value may have been taken for a flag.
func explainFlagWithoutValue(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		switch flag := bad.GetFlag(); {
		case flag.Value.Type() == "bool":
			return fmt.Errorf("--%s takes no value", flag.Name)
		case bad.GetValue() != "":
			return fmt.Errorf("--%s takes a %s", flag.Name, flag.Value.Type())
		}
		return err
	}
	if _, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return err
	}
	return fmt.Errorf("an argument starts with a dash, but is no flag of %s", cmd.CommandPath())
}

func (c *console) envSetCommand() *cobra.Command {
	var scope envScope
	var file string
	cmd := command("set KEY=VALUE... --app APP [--host NAME] [--secret]", "Set variables",
		"torpor env set LOG_LEVEL=debug --app notes\ntorpor env set SMTP_PASSWORD --secret --host acme.localhost\ntorpor env set --file .env --secret --app notes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			set, err := c.variables(ctx, file, args, scope.secret)
			if err != nil {
				return err
			}
			var keys []string
			for _, v := range set {
				keys = append(keys, v.Name)
			}
			return c.changeEnv(ctx, node, scope, wire.EnvChange{Set: set, NewApp: scope.newApp}, "Set "+strings.Join(keys, ", "))
		}))
	waitFlags(cmd, &scope.wait, wire.DefaultTimeout)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && file == "" {
			return fmt.Errorf("%s needs KEY=VALUE or --file FILE", cmd.CommandPath())
		}
		if scope.secret && file == "" && len(args) == 1 && variableName.MatchString(args[0]) {
			return nil
		}
		for i, arg := range args {
			if key, _, ok := strings.Cut(arg, "="); !ok {
				return fmt.Errorf("argument %d is not KEY=VALUE; to read a value from standard input, give one KEY and --secret", i+1)
			} else if !variableName.MatchString(key) {
				return fmt.Errorf("argument %d has a bad key: %s", i+1, keyRule)
			}
		}
		return nil
	}
	cmd.Flags().BoolVar(&scope.newApp, "new-app", false, "create an app that does not exist even if its name resembles another's")
	textVar(cmd, &file, "file", "also set the variables in `FILE`, a .env file, or - for standard input")
	return scope.flags(cmd, "encrypt the values, and never show them again")
}

func (c *console) envUnsetCommand() *cobra.Command {
	var scope envScope
	cmd := command("unset KEY... --app APP [--host NAME]", "Remove variables", "torpor env unset LOG_LEVEL --app notes",
		c.withNode(func(ctx context.Context, node *client.Client, args []string) error {
			return c.changeEnv(ctx, node, scope, wire.EnvChange{Unset: args}, "Unset "+strings.Join(args, ", "))
		}))
	waitFlags(cmd, &scope.wait, wire.DefaultTimeout)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s needs KEY", cmd.CommandPath())
		}
		if i := slices.IndexFunc(args, func(key string) bool { return !variableName.MatchString(key) }); i >= 0 {
			return fmt.Errorf("argument %d is not a key: %s", i+1, keyRule)
		}
		return nil
	}
	return scope.flags(cmd, "makes no difference: a secret is unset like any variable")
}

func (c *console) changeEnv(ctx context.Context, node *client.Client, scope envScope, req wire.EnvChange, did string) error {
	if err := scope.findApp(ctx, node); err != nil {
		return err
	}
	req.Host = scope.host
	owner := cmp.Or(scope.host, scope.app)
	stop := c.busy("Rolling the change out to " + owner)
	env, err := node.ChangeEnv(ctx, scope.app, req, scope.wait)
	stop()
	if err != nil {
		return err
	}
	if env.AwaitsDeploy && len(req.Set) > 0 && !req.NewApp {
		c.warn([]string{fmt.Sprintf("%s has not been deployed, so no running app gets this change\n"+
			"if the name is mistyped, see: torpor app list, and remove it with: torpor app delete %[1]s", scope.app)})
	}
	if missed := env.MissedBy; len(missed) > 0 {
		c.warn([]string{fmt.Sprintf("the change does not reach %s: %s\nfor the reason, see: torpor rollout status %s\n"+
			"to give a pinned host the change, pin it to its build again", count(len(missed), "host"), firstFew(missed), scope.app)})
	}
	if env.AwaitsDeploy {
		return c.result(env.Variables, "%s for %s, which has no build yet. Its first deploy gets the change.", did, scope.app)
	}
	if scope.wait.Detach {
		return c.result(env.Variables, "%s for %s. Follow its rollout with: torpor rollout status %s", did, owner, scope.app)
	}
	return c.result(env.Variables, "%s for %s. A host that sleeps gets the change at its next wake.", did, owner)
}

func (c *console) envListCommand() *cobra.Command {
	var scope envScope
	return scope.flags(command("list --app APP [--host NAME]", "List an app's variables, or all that one host gets",
		"torpor env list --app notes\ntorpor env list --host acme.localhost",
		c.withNode(func(ctx context.Context, node *client.Client, _ []string) error {
			if err := scope.findApp(ctx, node); err != nil {
				return err
			}
			env, err := node.Env(ctx, scope.app, scope.host)
			if err != nil {
				return err
			}
			env = slices.DeleteFunc(env, func(v wire.Variable) bool { return scope.secret && !v.Secret })
			rows := [][]string{{"KEY", "FROM", "VALUE"}}
			for _, v := range env {
				if v.Secret {
					v.Value = "(secret)"
				}
				rows = append(rows, []string{v.Name, cmp.Or(v.Host, scope.app), cmp.Or(v.Value, `""`)})
			}
			return c.result(env, "%s", table(rows))
		})), "list only the secrets, still without their values")
}
