package data

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAnAppThatKnowsAllItsTablesWakesAgain(t *testing.T) {
	s := deploy(t, start(t), ledger(t, "-strict"))
	var want []string
	for i, disturb := range []func(){s.sleep, s.evict, s.loseDisk} {
		want = append(want, fmt.Sprint("row", i))
		s.add(mainDB, want[i])
		disturb()
		s.hasRows(mainDB, want...)
	}

	// This shows that the app does check.
	s.sql(mainDB, "CREATE TABLE stranger (id)")
	s.sleep()
	s.n.Get(ada, "/ping").Refused(t, "wake-failed")
}

func TestACopyOfAClosedDatabaseHasEveryRow(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	want := strings.Fields("a b c d e f g h i j k l m n o p q r s t")
	s.add(mainDB, want...)
	s.close(mainDB)
	s.fs("copy", mainDB, "backup.db")
	s.n.Get(ada, route("/file", "path", mainDB+"-wal")).Is(t, http.StatusNotFound)
	s.hasRows("backup.db", want...)
	s.loseDisk()
	s.hasRows("backup.db", want...)
	s.hasRows(mainDB, want...)
}

func TestADatabaseHasTheBytesThatItHasWithoutANode(t *testing.T) {
	app := ledger(t)
	s := deploy(t, start(t), configured(app, `init = ["./app", "-add=first"]`))
	control := rig.Dir(t)
	for _, row := range []string{"first", "second"} {
		add := exec.Command(app.Program, "-add="+row)
		add.Env = []string{"DATA_DIR=" + control}
		rig.Must(t, add.Run())
	}
	s.add(mainDB, "second")
	s.close(mainDB)
	want := readFile(t, filepath.Join(control, mainDB))
	s.hasFile(mainDB, want)
	s.evict()
	s.hasFile(mainDB, want)
}
