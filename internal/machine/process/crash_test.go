package process

import (
	"io"
	"os"
	"syscall"
	"testing"
	"time"
)

func TestACrashIsKnownAsSoonAsItHasClosedAConnection(t *testing.T) {
	// The pipe of the standard output stands for a connection. Only the process that prints its pid keeps it open.
	const server = `sh -c 'echo $$ $(readlink /proc/self/ns/pid); exec sleep 600'`
	for name, c := range map[string]struct {
		script  string
		crashed bool
	}{
		"the main process":                {"exec " + server, true},
		"the child of a slow wrapper":     {server + " & exec >&-; wait; sleep 0.1", true},
		"a worker that nothing waits for": {server + " & exec sleep 600 >&-", true},
		"a process of another session":    {"setsid " + server + " & exec sleep 600 >&-", false},
	} {
		t.Run(name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, opts Options) {
				r := open(t, opts)
				tree := must(r.NewTree(spec(r, 1)))
				main, out := shell(t, tree, c.script)
				victim := readPids(out, 1)[0]
				began := time.Now()
				watch := main.WatchCrashes()
				watch.grace = time.Hour
				if watch.CrashedSince(began) {
					t.Error("a crash was found before the kill")
				}
				check(victim.signal(syscall.SIGKILL))
				must(io.ReadAll(out))
				if got := watch.CrashedSince(began); got != c.crashed {
					t.Errorf("whether it crashed: %t", got)
				}
				must(tree.Stop(bounded(t), 0))
			})
		})
	}
}

func TestAWorkerThatRetiresIsNoCrash(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		tree := must(r.NewTree(spec(r, 1)))
		main, out := shell(t, tree, `(echo; until [ -e $DATA/retire ]; do sleep 0.01; done) & exec sleep 600 >&-`)
		must(out.ReadString('\n'))
		began := time.Now()
		watch := main.WatchCrashes()
		watch.CrashedSince(began)
		check(os.WriteFile(tree.spec.Dir.Data()+"/retire", nil, 0o644))
		must(io.ReadAll(out))
		if watch.CrashedSince(began) {
			t.Error("it counts as a crash")
		}
		must(tree.Stop(bounded(t), 0))
	})
}

func TestAProcessKilledBeforeARequestIsNotHeldAgainstIt(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		tree := must(r.NewTree(spec(r, 1)))
		// Nothing reaps the child, so its status stays in sight.
		main, out := shell(t, tree, `sh -c 'echo $$ $(readlink /proc/self/ns/pid); exec sleep 600' & exec sleep 600 >&-`)
		victim := readPids(out, 1)[0]
		watch := main.WatchCrashes()
		watch.grace = time.Hour
		earlier := watch.Begin()
		watch.CrashedSince(earlier)
		check(victim.signal(syscall.SIGKILL))
		must(io.ReadAll(out))
		watch.checked.Store(new(time.Now().Add(-checkEvery)))
		if watch.CrashedSince(watch.Begin()) {
			t.Error("it counts against a later request")
		}
		if !watch.CrashedSince(earlier) {
			t.Error("it does not count against a request that was under way")
		}
		must(tree.Stop(bounded(t), 0))
	})
}
