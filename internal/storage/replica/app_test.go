package replica

import (
	"database/sql"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

const appVariable = "REPLICA_TEST_APP"

// TestMain runs the test binary as an app when asked to. SQLite's locks belong
// to a process, so a writer in the test's own would not meet the replica's.
func TestMain(m *testing.M) {
	if os.Getenv(appVariable) == "" {
		os.Exit(m.Run())
	}
	open := map[string]*sql.DB{}
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var ask order
		if in.Decode(&ask) != nil {
			return
		}
		var answer reply
		if err := ask.carryOut(open, &answer.Value); err != nil {
			answer.Err = err.Error()
		}
		if out.Encode(answer) != nil {
			return
		}
	}
}

// order runs SQL on a database, or closes it if there is none.
type order struct {
	Path, SQL string
	Query     bool
}

type reply struct{ Value, Err string }

func (o order) carryOut(open map[string]*sql.DB, value *string) (err error) {
	db := open[o.Path]
	if o.SQL == "" {
		delete(open, o.Path)
		if db == nil {
			return nil
		}
		return db.Close()
	}
	if db == nil {
		db, err = sql.Open("sqlite", o.Path+"?_pragma=synchronous(off)")
		if err != nil {
			return err
		}
		db.SetMaxOpenConns(1)
		open[o.Path] = db
	}
	if !o.Query {
		_, err = db.Exec(o.SQL)
		return err
	}
	rows, err := db.Query(o.SQL)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil || !rows.Next() {
		return fmt.Errorf("no row: %w, %w", err, rows.Err())
	}
	cells := []any{value}
	for range columns[1:] {
		cells = append(cells, new(string))
	}
	return rows.Scan(cells...)
}

// app has no busy timeout, so any lock in its way is an error.
type app struct {
	t   *testing.T
	cmd *exec.Cmd
	in  *gob.Encoder
	out *gob.Decoder
}

func startApp(t *testing.T, dir string) *app {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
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
	err := a.in.Encode(o)
	if err == nil {
		err = a.out.Decode(&answer)
	}
	if err != nil {
		answer.Err = err.Error()
	}
	return answer
}

func (a *app) do(o order) string {
	a.t.Helper()
	answer := a.try(o)
	if answer.Err != "" {
		a.t.Fatalf("%s: %s: %s", o.Path, o.SQL, answer.Err)
	}
	return answer.Value
}

func (a *app) exec(path, sql string) { a.t.Helper(); a.do(order{Path: path, SQL: sql}) }

func (a *app) query(path, sql string) string {
	a.t.Helper()
	return a.do(order{Path: path, SQL: sql, Query: true})
}

func (a *app) close(path string) { a.t.Helper(); a.do(order{Path: path}) }

func (a *app) create(path, journal string) {
	a.t.Helper()
	a.exec(path, "PRAGMA journal_mode="+journal+"; CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, v BLOB)")
}

func (a *app) insert(path string, size int) {
	a.t.Helper()
	a.exec(path, fmt.Sprintf("INSERT INTO t (v) VALUES (randomblob(%d))", size))
}

// digest tells the rows of two databases apart.
const digest = "SELECT count(*) || ' rows ' || coalesce(group_concat(id || ':' || length(v) || hex(substr(v, -4))), '') FROM t"
