package rig

import (
	"context"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
)

// Result is a finished command. Code is -1 if it could not run or was killed.
type Result struct {
	Args           []string
	Code           int
	Stdout, Stderr string
}

// Text is everything that the command printed.
func (r Result) Text() string { return r.Stdout + r.Stderr }

// Exec runs a program to its end. Any goroutine may call it.
func Exec(env []string, program string, args ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &stdout, &stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() < 0 {
		stderr.WriteString("\nrig: " + err.Error())
	}
	return Result{Args: args, Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Exits ends the test unless the command exited with code.
func (r Result) Exits(t testing.TB, code int) Result {
	t.Helper()
	if r.Code != code {
		t.Fatalf("%s: exit status %d, want %d\n%s", strings.Join(r.Args, " "), r.Code, code, r.Text())
	}
	return r
}

// ClientEnv points a torpor command at this node.
func (n *Node) ClientEnv() []string {
	return append(Env(n.home), "TORPOR_API=http://"+n.API, "TORPOR_TOKEN="+n.Token)
}

// Try runs a torpor command against the node, and returns the result even if the command fails.
func (n *Node) Try(args ...string) Result { return Exec(n.ClientEnv(), n.opts.Binary, args...) }

// Run runs a torpor command that must succeed, and returns its standard output.
func (n *Node) Run(args ...string) string {
	n.t.Helper()
	return n.Try(args...).Exits(n.t, 0).Stdout
}

// Refuses runs a command with --json that must fail with code, and returns the message.
func (n *Node) Refuses(code string, args ...string) string {
	n.t.Helper()
	failure := Decode[wire.ErrorBody](n.t, n.Try(append(args, "--json")...).Exits(n.t, 1).Stdout).Error
	if failure.Code != code {
		n.t.Fatalf("%s: failed with %+v, want the code %s", strings.Join(args, " "), failure, code)
	}
	return failure.Message
}

// JSON runs a command with --json that must succeed, and decodes its output.
func JSON[T any](n *Node, args ...string) T {
	n.t.Helper()
	return Decode[T](n.t, n.Run(append(args, "--json")...))
}

// Decode parses text, which must be JSON.
func Decode[T any](t testing.TB, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}
