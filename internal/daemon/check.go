package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/service"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
)

const (
	firstHost  = "check.localhost"
	secondHost = "check-copy.localhost"
)

// logsHint points at a log that goes with the temporary node.
var logsHint = regexp.MustCompile(`[;\n]?\s*see: torpor (logs|host show) check(-copy)?\.localhost`)

// checkReport is what check prints under --json.
type checkReport struct {
	OK        bool        `json:"ok"`
	App       string      `json:"app,omitempty"`
	Steps     []checkStep `json:"steps"`
	Files     int         `json:"files"`
	Databases int         `json:"databases"`
	Bytes     int64       `json:"bytes"`
	// Problems names files that are not saved, each with the reason.
	Problems []string `json:"problems"`
	// Slow names files that make answers slow, each with what would help.
	Slow []string `json:"slow"`
	// ReadOnly names the places where the app tried to write and could not, each with what would mend it.
	ReadOnly []string    `json:"read_only"`
	Warnings []string    `json:"warnings"`
	Error    *wire.Error `json:"error,omitempty"`
}

type checkStep struct {
	Name    string  `json:"name"`
	OK      bool    `json:"ok"`
	Seconds float64 `json:"seconds"`
	Detail  string  `json:"detail,omitempty"`
}

// checker takes one app through a host's whole life.
type checker struct {
	*node
	source    *build.Source
	variables []wire.Variable
	out       io.Writer // for people
	report    checkReport
	writes    refusedWrites
}

func checkCommand() *cobra.Command {
	var given cli.VariableFlags
	cmd := &cobra.Command{
		Use:   "check DIR",
		Short: "Try an app with no cluster: start, probe, stop, restore elsewhere, run two hosts at once",
		Long: "Try the app in DIR on a node of its own, in a temporary folder and on free loopback ports.\n" +
			"It needs no running node, touches none, and leaves nothing behind.",
		Example: "  torpor check ./notes\n  torpor check ./notes --env LOG_LEVEL=debug --secret-file .env",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("torpor check needs one DIR, the folder that holds torpor.toml")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			asJSON, err := cmd.Flags().GetBool("json")
			if err != nil {
				return err
			}
			c := &checker{out: cmd.OutOrStdout(), report: checkReport{Steps: []checkStep{}, Problems: []string{}, Slow: []string{}, ReadOnly: []string{}, Warnings: []string{}}}
			c.variables, err = given.Read(cmd)
			if err != nil {
				return err
			}
			if !asJSON {
				return c.check(cmd.Context(), args[0])
			}
			c.out = io.Discard
			status := 0
			if err := c.check(cmd.Context(), args[0]); err != nil {
				status, c.report.Error = 1, &wire.Error{Code: string(fault.CodeOf(err)), Message: err.Error()}
			}
			c.report.OK = status == 0
			if err := cli.PrintJSON(cmd.OutOrStdout(), c.report); err != nil {
				return err
			}
			return cli.Exit(status)
		},
	}
	given.AddTo(cmd)
	return cmd
}

func (c *checker) check(ctx context.Context, dir string) (err error) {
	c.source, err = build.Scan(dir)
	if err != nil {
		return err
	}
	c.report.App = names.ShortApp(c.source.Config.Name)
	// The TORPOR_* variables are not read: they belong to a real node, and may name its store.
	opts := defaultOptions()
	opts.listen, opts.api, opts.cluster = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	opts.writeWatcher = c.writes.add
	err = inScratch(ctx, opts, "check", func(n *node, _ string) error {
		c.node = n
		return errors.Join(c.runSteps(service.AsOperator(ctx)), n.close())
	})
	c.report.ReadOnly = append(c.report.ReadOnly, c.writes.advice()...)
	for _, advice := range c.report.ReadOnly {
		c.say("read-only: %s", advice)
	}
	for _, warning := range c.report.Warnings {
		c.say("warning: %s", warning)
	}
	for _, advice := range c.report.Slow {
		c.say("slow: %s", advice)
	}
	for _, problem := range c.report.Problems {
		c.say("not saved: %s", problem)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return fault.New(fault.Cancelled, "interrupted before the check was complete")
	case err != nil:
		return err
	case len(c.report.Problems) > 0:
		c.say("%s passed, but the files above would not outlive the machine.", c.report.App)
	case len(c.report.ReadOnly) > 0:
		c.say("%s passed, but could not write to the places above.", c.report.App)
	default:
		c.say("%s passed.", c.report.App)
	}
	return nil
}

func (c *checker) say(format string, args ...any) {
	_ = cli.Printf(c.out, format, args...) // the exit status still tells
}

func (c *checker) runSteps(ctx context.Context) error {
	for _, step := range []struct {
		name string
		run  func(context.Context) (detail string, err error)
	}{
		{"deploy", c.install}, {"start", c.firstStart}, {"stop", c.stop(firstHost)}, {"evict", c.evict},
		{"verify", c.verify}, {"restore", c.restore}, {"start again", c.secondStart}, {"two at once", c.bothAtOnce},
		{"stop again", c.stop(secondHost)},
	} {
		began := time.Now()
		detail, err := step.run(ctx)
		took := time.Since(began).Seconds()
		if err != nil {
			c.report.Steps = append(c.report.Steps, checkStep{Name: step.name, Seconds: took})
			c.say("FAIL %-11s %6.2fs", step.name, took)
			return fault.New(fault.CodeOf(err), "%s failed at the step %q\n%s", c.report.App, step.name, logsHint.ReplaceAllString(err.Error(), ""))
		}
		c.report.Steps = append(c.report.Steps, checkStep{Name: step.name, OK: true, Seconds: took, Detail: detail})
		c.say("ok   %-11s %6.2fs  %s", step.name, took, detail)
	}
	return nil
}

func (c *checker) install(ctx context.Context) (string, error) {
	if len(c.variables) > 0 {
		if _, err := c.service.ChangeEnv(ctx, c.source.Config.Name, wire.EnvChange{Set: c.variables}, false); err != nil {
			return "", err
		}
	}
	rollout, err := c.deploy(ctx, c.source, firstHost)
	c.report.Warnings = append(c.report.Warnings, rollout.Warnings...)
	return fmt.Sprintf("build %.12s", c.source.ID), err
}

func (c *checker) firstStart(ctx context.Context) (string, error) {
	if err := c.awaitRollout(ctx, c.source); err != nil {
		return "", err
	}
	return "it passed its probe on an empty data folder", c.note(c.service.Wake(ctx, firstHost, false))
}

func (c *checker) stop(name string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		// Only a running host has advice on slow files.
		if err := c.note(c.service.Host(ctx, name)); err != nil {
			return "", err
		}
		// Stop, unlike sleep, also works on an app that is always on.
		host, err := c.service.Stop(ctx, name, false)
		return "its processes are gone and its data is saved", c.note(host, err)
	}
}

func (c *checker) evict(ctx context.Context) (string, error) {
	return "its data is only in the store", c.note(c.service.Evict(ctx, firstHost, false))
}

func (c *checker) verify(ctx context.Context) (string, error) {
	found, err := c.service.Verify(ctx, firstHost)
	if err == nil && !found.OK {
		err = fault.New(fault.DataDamaged, "%s", found.Error)
	}
	c.report.Files, c.report.Databases, c.report.Bytes = found.Files, found.Databases, found.Bytes
	if err == nil && found.Files == 0 {
		c.report.Warnings = append(c.report.Warnings, "the app wrote nothing in ${DATA_DIR} or HOME as it started; only what it keeps there is saved")
	}
	return cli.Contents(found), err
}

func (c *checker) restore(ctx context.Context) (string, error) {
	restored, err := c.service.Restore(ctx, firstHost, "", wire.Restore{As: secondHost}, false)
	return "a second host, in another folder, has the data", c.note(restored.Host, err)
}

func (c *checker) secondStart(ctx context.Context) (string, error) {
	return "it passed its probe on the restored data", c.note(c.service.Wake(ctx, secondHost, false))
}

// bothAtOnce finds what two hosts of the app cannot share, such as a port of the machine.
func (c *checker) bothAtOnce(ctx context.Context) (string, error) {
	if _, err := c.service.Start(ctx, firstHost, false); err != nil {
		return "", err
	}
	// The second host may have slept meanwhile, and must then start beside the first.
	for _, name := range []string{firstHost, secondHost} {
		if err := c.note(c.service.Wake(ctx, name, false)); err != nil {
			return "", err
		}
	}
	_, err := c.stop(firstHost)(ctx)
	return "both hosts passed their probes side by side", err
}

// note keeps the problems and the advice of the host that a call returned.
func (c *checker) note(host wire.Host, err error) error {
	c.report.Problems = appendNew(c.report.Problems, host.Replication.Problems)
	c.report.Slow = appendNew(c.report.Slow, host.Replication.Slow)
	return err
}

func appendNew(known, lines []string) []string {
	for _, line := range lines {
		if !slices.Contains(known, line) {
			known = append(known, line)
		}
	}
	return known
}
