package process

import (
	"os"
	"testing"
	"time"
)

func TestAfterALongFreezeAMasterWaitsUntilItsWorkersRest(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		tree := must(r.NewTree(spec(r, 1)))
		tree.maxHeadStart = time.Hour
		// Only bash can open a socket. The worker spins on builtins, so it never rests until it is told to.
		shell(t, tree, `exec bash -c 'exec 3<>/dev/udp/127.0.0.1/9
			(until [ -e $DATA/rest ]; do ((++i % 100)) || echo >>$DATA/worker; done; exec sleep 600) &
			while :; do echo >>$DATA/master; sleep 0.01 3>&-; done'`)
		size := func(name string) int { text, _ := os.ReadFile(tree.spec.Dir.Data() + "/" + name); return len(text) }
		eventually(t, "both write", func() bool { return size("master") > 0 && size("worker") > 0 })
		check(tree.Freeze(bounded(t)))
		master, worker := size("master"), size("worker")
		tree.frozenAt = time.Now().Add(-longFreeze)
		check(tree.Thaw())
		eventually(t, "the worker runs", func() bool { return size("worker") > worker+100 })
		// The master may have been frozen inside one write.
		if size("master") > master+1 {
			t.Errorf("the master wrote %d times before its worker came to rest", size("master")-master)
		}
		check(os.WriteFile(tree.spec.Dir.Data()+"/rest", nil, 0o644))
		eventually(t, "the master runs", func() bool { return size("master") > master+1 })
		must(tree.Stop(bounded(t), 0))
	})
}
