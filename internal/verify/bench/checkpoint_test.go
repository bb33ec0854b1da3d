//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

// It has no target: it reports what an app that checkpoints by itself will see.
func TestCheckpointByTheAppBesideTheSameWithNoTorpor(t *testing.T) {
	const host, rounds, rows = "work.localhost", 20, 10
	app := workApp(t, "work")
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	n.Deploy(app, host)

	port := freePort(t)
	cmd := exec.Command(app.Program)
	cmd.Env = []string{"PORT=" + port, "DATA_DIR=" + rig.Dir(t)}
	rig.Spawn(t, cmd)
	postDirectly := func(path string) rig.Reply {
		req, err := http.NewRequest(http.MethodPost, "http://127.0.0.1:"+port+path, nil)
		rig.Must(t, err)
		return n.Do(req)
	}
	rig.Await(t, "the app to listen", func() bool { return postDirectly("/rows").Err == nil })

	made, gaveUp := map[string]int{}, map[string]int{}
	checkpoints := func(name string, post func(path string) rig.Reply, ready func() bool) *side {
		return &side{name: name, measure: func() time.Duration {
			for range rows - 1 {
				post("/rows").Is(t, http.StatusOK)
			}
			rig.Await(t, "replication to attach the database", ready)
			post("/rows").Is(t, http.StatusOK)
			began := time.Now()
			busy := post("/checkpoint").Is(t, http.StatusOK).Body
			took := time.Since(began)
			made[name]++
			if busy != "0" {
				gaveUp[name]++
			}
			return took
		}}
	}
	// The node lets go of the database for each checkpoint. Until it is back, another would meet no lock.
	shm := filepath.Join(n.HostDir(host), "app.db-shm")
	attached := func() bool { return n.Daemon().HasOpen(shm) }
	sides := []*side{
		checkpoints("no torpor", postDirectly, func() bool { return true }),
		checkpoints("under torpor", func(path string) rig.Reply { return n.Post(host, path, "") }, attached),
	}
	interleave(rounds, sides...)

	report("The app's own TRUNCATE checkpoint, with a busy timeout of 1 s", sides...)
	for _, s := range sides {
		fmt.Printf("%-32s %d of %d gave up as busy\n", s.name, gaveUp[s.name], made[s.name])
	}
	fmt.Println()
}
