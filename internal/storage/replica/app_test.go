package replica

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

const (
	appVariable = "REPLICA_TEST_APP"
	// self leads to the test binary, also for a user who may not enter its folder.
	self = "/proc/self/exe"
)

// TestMain runs the test binary as an app when asked to. Locks, mappings and
// counts of written bytes belong to a process, and only another one can be frozen.
func TestMain(m *testing.M) {
	if os.Getenv(appVariable) == "" {
		os.Exit(m.Run())
	}
	running := newProgram()
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var ask order
		if in.Decode(&ask) != nil {
			return
		}
		value, err := running.carryOut(ask)
		answer := reply{Value: value}
		if err != nil {
			answer.Err = err.Error()
		}
		if out.Encode(answer) != nil {
			return
		}
	}
}

type reply struct{ Value, Err string }

// app has no busy timeout, so any lock in its way is an error.
type app struct {
	t   *testing.T
	cmd *exec.Cmd
	in  *gob.Encoder
	out *gob.Decoder
}

func startApp(t *testing.T, dir string) *app {
	t.Helper()
	a := &app{t: t, cmd: exec.Command(self)}
	a.cmd.Dir, a.cmd.Env, a.cmd.Stderr = dir, append(os.Environ(), appVariable+"=1"), os.Stderr
	in, err := a.cmd.StdinPipe()
	check(t, err)
	out, err := a.cmd.StdoutPipe()
	check(t, err)
	a.in, a.out = gob.NewEncoder(in), gob.NewDecoder(out)
	check(t, a.cmd.Start())
	t.Cleanup(a.kill)
	return a
}

func (a *app) kill() {
	_ = a.cmd.Process.Kill() // it may be gone already
	_ = a.cmd.Wait()
}

func (a *app) try(o order) (answer reply) {
	a.t.Helper()
	check(a.t, a.in.Encode(o))
	check(a.t, a.out.Decode(&answer))
	return answer
}

func (a *app) do(o order) string {
	a.t.Helper()
	answer := a.try(o)
	if answer.Err != "" {
		a.t.Fatalf("%+v: %s", o, answer.Err)
	}
	return answer.Value
}

func (a *app) exec(path, sql string) { a.t.Helper(); a.do(order{Op: "exec", Path: path, Text: sql}) }

func (a *app) close(path string) { a.t.Helper(); a.do(order{Op: "close", Path: path}) }

const createTable = "CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, v BLOB)"

func (a *app) create(path, journal string) {
	a.t.Helper()
	a.exec(path, "PRAGMA journal_mode="+journal+"; "+createTable)
}

func (a *app) insert(path string, size int) {
	a.t.Helper()
	a.exec(path, fmt.Sprintf("INSERT INTO t (v) VALUES (randomblob(%d))", size))
}
