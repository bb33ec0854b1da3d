package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// runner answers Exec with a function.
type runner struct {
	stub
	run func(ctx ctx, command []string, stdin io.Reader, stdout, stderr io.Writer) (int, error)
}

func (r runner) Exec(ctx ctx, _ string, req wire.Exec, stdin io.Reader, stdout, stderr io.Writer) (wire.Exit, error) {
	code, err := r.run(ctx, req.Command, stdin, stdout, stderr)
	return wire.Exit{Code: code}, err
}

func flood() io.Reader { return rand.NewChaCha8([32]byte{}) }

func noise(t *testing.T, size int64) []byte {
	content, err := io.ReadAll(io.LimitReader(flood(), size))
	must(t, err)
	return content
}

// silence is an input that neither ends nor says anything.
func silence(t *testing.T) io.Reader {
	r, w := io.Pipe()
	t.Cleanup(func() { must(t, w.Close()) })
	return r
}

func TestExecPassesArgumentsBytesAndTheStatusThrough(t *testing.T) {
	sh := newShell(t, runner{run: func(_ ctx, command []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
		_, badOut := io.Copy(stdout, stdin)
		_, badErr := io.WriteString(stderr, strings.Join(command, "|"))
		return 7, errors.Join(badOut, badErr)
	}})
	input := noise(t, 3<<20)
	sh.stdin = bytes.NewReader(input)
	got := sh.run("exec a -- cat --json -- -h", "two\nlines", "")
	equal(t, got.status, 7)
	equal(t, got.stdout == string(input), true)
	equal(t, got.stderr, "cat|--json|--|-h|two\nlines|")

	sh.stdin = strings.NewReader("a\xff")
	got = sh.run("exec a --json -- cat")
	result := decode[execResult](got)
	equal(t, got.status, 7)
	equal(t, result.Code, 7)
	equal(t, result.Stdout+string(result.RawStdout), "a\ufffda\xff")
	equal(t, result.Stderr+string(result.RawStderr), "cat")
}

func TestExecSendsEachSideWhatTheOtherHasSaidSoFar(t *testing.T) {
	typed, keyboard := io.Pipe()
	screen, shown := io.Pipe()
	sh := newShell(t, runner{run: func(_ ctx, _ []string, stdin io.Reader, stdout, _ io.Writer) (int, error) {
		_, err := io.Copy(stdout, stdin)
		return 0, err
	}})
	c := &console{stdin: typed, stdout: shown, stderr: io.Discard, lookupEnv: sh.lookupEnv}
	status := make(chan int)
	go func() { status <- c.run(t.Context(), []string{"exec", "a", "--", "cat"}) }()
	for _, line := range []string{"one\n", "two\n"} {
		_, err := io.WriteString(keyboard, line)
		must(t, err)
		echo, err := bufio.NewReader(screen).ReadString('\n')
		must(t, err)
		equal(t, echo, line)
	}
	must(t, keyboard.Close())
	equal(t, <-status, 0)
}

func TestExecEndsWithTheCommandThoughItsInputDoesNot(t *testing.T) {
	t.Parallel()
	output := noise(t, 2<<20)
	sh := newShell(t, runner{run: func(_ ctx, command []string, _ io.Reader, stdout, _ io.Writer) (int, error) {
		if command[0] == "refused" {
			return 0, fault.New(fault.Fenced, "it is fenced")
		}
		_, err := stdout.Write(output)
		if command[0] == "unsaved" {
			err = fault.New(fault.NotSaved, "the store is down")
		}
		return 0, err
	}})
	for _, input := range []func() io.Reader{flood, func() io.Reader { return silence(t) }} {
		run := func(command, token string) outcome {
			sh.stdin, sh.env["TORPOR_TOKEN"] = input(), token
			return sh.run("exec a --", command)
		}
		equal(t, run("deaf", goodToken).prints().stdout == string(output), true)
		run("refused", goodToken).fails(1, fault.Fenced)
		run("deaf", "wrong").fails(1, fault.Unauthorized)
		got := run("unsaved", goodToken)
		equal(t, got.status, 1)
		contains(t, got.stderr, "not-saved: the store is down")
	}
}

func TestAnInterruptKillsACommandThatLeavesItsInputUnread(t *testing.T) {
	t.Parallel()
	for _, input := range []io.Reader{flood(), silence(t), strings.NewReader("")} {
		interrupted, interrupt := context.WithCancel(t.Context())
		killed := make(chan struct{})
		sh := newShell(t, runner{run: func(ctx ctx, _ []string, stdin io.Reader, _, _ io.Writer) (int, error) {
			interrupt()
			<-ctx.Done()
			close(killed)
			return 0, ctx.Err()
		}})
		sh.ctx, sh.stdin = interrupted, input
		sh.run("exec a -- sleep").fails(1, fault.Cancelled, "kills the command")
		<-killed
	}
}

func TestInputThatBreaksOffKillsTheCommandInsteadOfEnding(t *testing.T) {
	started, ended := make(chan struct{}), make(chan error)
	sh := newShell(t, runner{run: func(ctx ctx, _ []string, stdin io.Reader, _, _ io.Writer) (int, error) {
		close(started)
		go func() {
			_, err := io.Copy(io.Discard, stdin)
			ended <- err
		}()
		<-ctx.Done()
		return 0, ctx.Err()
	}})
	wait, release := io.Pipe()
	go func() {
		<-started
		release.CloseWithError(nil)
	}()
	sh.stdin = io.MultiReader(strings.NewReader("half"), wait, iotest.ErrReader(errors.New("bad disk")))
	sh.run("exec a -- cat").fails(1, fault.Unavailable)
	equal(t, <-ended != nil, true)
}

func TestExecFailsWhenTheNodeGoesBeforeTheExit(t *testing.T) {
	for _, answered := range []bool{false, true} {
		sh := shellFor(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				t.Error(err)
				return
			}
			defer func() { _ = conn.Close() }()
			if answered {
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Type: application/x-ndjson\r\n\r\n{}\n")
			}
		}))
		sh.stdin = silence(t)
		sh.run("exec a -- cat").fails(1, fault.Unavailable, "no answer")
	}
}

func TestExecsTimeoutKillsTheCommand(t *testing.T) {
	newShell(t, runner{run: func(ctx ctx, _ []string, _ io.Reader, _, _ io.Writer) (int, error) {
		<-ctx.Done()
		return 0, ctx.Err()
	}}).run("exec a --timeout 20ms -- sleep").fails(1, fault.Timeout)
}
