package process

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"torpor/internal/machine/wait"
)

// The master of a pre-forking server, such as gunicorn, kills a worker that has shown no sign of life for some time. After a
// long freeze none has, and the kill would hit the very request that caused the thaw. So masters are thawed after their workers.

const (
	longFreeze = time.Second
	// A master waits for at least headStart, and then while a worker runs, up to maxHeadStart. A worker can take seconds to come back from swap.
	headStart    = 20 * time.Millisecond
	maxHeadStart = 10 * time.Second
)

// findMasters returns the processes that share a socket with a child, and those children.
func findMasters(members []proc) (masters, workers []proc) {
	for _, parent := range members {
		var sockets []string
		before := len(workers)
		for _, child := range members {
			if child.parent != parent.pid {
				continue
			}
			if sockets == nil {
				sockets = parent.sockets()
			}
			if slices.ContainsFunc(child.sockets(), func(socket string) bool { return slices.Contains(sockets, socket) }) {
				workers = append(workers, child)
			}
		}
		if len(workers) > before {
			masters = append(masters, parent)
		}
	}
	return masters, workers
}

// sockets names the sockets among the process's first descriptors, where a server's listeners are.
func (p proc) sockets() (names []string) {
	const first, last = 3, 15
	for fd := first; fd <= last; fd++ {
		name, _ := os.Readlink(procPath(p.pid, "fd/"+strconv.Itoa(fd))) // most are not open
		if strings.HasPrefix(name, "socket:") {
			names = append(names, name)
		}
	}
	return names
}

// thawWorkersFirst thaws the tree but for its masters, which follow. The caller has taken the turn.
func (t *Tree) thawWorkersFirst() error {
	members, _ := t.container.members() // the thaw reports what is wrong with the container
	masters, workers := findMasters(members)
	if len(masters) == 0 {
		return t.container.thaw()
	}
	t.stoppedMasters = masters
	err := t.container.thawExcept(masters)
	go t.releaseMastersAfter(workers)
	return err
}

func (t *Tree) releaseMastersAfter(workers []proc) {
	runs := func(worker proc) bool {
		now, err := readProc(worker.pid)
		return err == nil && (now.state == 'R' || now.state == 'D')
	}
	for began := time.Now(); wait.Sleep(t.stopping, headStart) == nil; {
		if time.Since(began) >= t.maxHeadStart || !slices.ContainsFunc(workers, runs) {
			break
		}
	}
	if t.takeTurn(t.stopping) != nil {
		return
	}
	defer t.endTurn()
	if t.freezes == 0 {
		t.releaseMasters()
	}
}

// releaseMasters lets the masters run again. The caller has taken the turn.
func (t *Tree) releaseMasters() {
	_ = signalAll(t.stoppedMasters, syscall.SIGCONT) // it fails only for a process that could not be stopped either
	t.stoppedMasters = nil
}
