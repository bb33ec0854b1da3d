// Package pressure runs real nodes beside hosts that leak memory or fill the disk.
package pressure

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	culprit = "culprit.localhost"
	ada     = "ada.localhost"
	bob     = "bob.localhost"
	cyd     = "cyd.localhost"
	mib     = 1 << 20
	// diskSize has a reserve of 20 MiB.
	diskSize = 160 * mib
	// diskInodes has a reserve of 5,000.
	diskInodes = 40_000
	// notePause spaces a neighbour's writes, so that they take little of a small disk.
	notePause = 20 * time.Millisecond
)

func greedy(t *testing.T, config ...string) rig.App {
	t.Helper()
	return rig.App{Program: rig.Program(t, "./internal/verify/pressure/greedyapp"), Config: config}
}

// asEachUser runs the test with a node of root's and with an unprivileged one.
func asEachUser(t *testing.T, test func(*testing.T, rig.Options)) {
	t.Helper()
	for name, unprivileged := range map[string]bool{"root": false, "unprivileged": true} {
		t.Run(name, func(t *testing.T) {
			if !unprivileged {
				rig.NeedRoot(t, "it runs a node as root")
			}
			test(t, rig.Options{Unprivileged: unprivileged})
		})
	}
}

// onSmallDisk starts a node whose folder, and with it the store, is on a filesystem of its own.
func onSmallDisk(t *testing.T, opts rig.Options) *rig.Node {
	t.Helper()
	rig.NeedRoot(t, "it mounts a file system")
	disk := rig.Dir(t)
	err := syscall.Mount("tmpfs", disk, "tmpfs", 0, fmt.Sprintf("size=%d,nr_inodes=%d,mode=755", diskSize, diskInodes))
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) {
		t.Skipf("root may not mount here: %v", err)
	}
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	if opts.Unprivileged {
		rig.Must(t, os.Chown(disk, rig.Nobody, rig.Nobody))
	}
	opts.Data = filepath.Join(disk, "torpor")
	opts.Flags = append(opts.Flags, "--min-free-disk=40MiB")
	return rig.Start(t, opts)
}

// fillFromOutside leaves so many bytes free, as another program on the machine might. It may be repeated.
func fillFromOutside(t *testing.T, n *rig.Node, leave int64) (undo func()) {
	t.Helper()
	file, err := os.CreateTemp(filepath.Dir(n.Data), "outside")
	rig.Must(t, err)
	for piece := make([]byte, mib); err == nil && (leave == 0 || free(t, n) > leave); {
		_, err = file.Write(piece)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		rig.Must(t, err)
	}
	rig.Must(t, file.Close())
	return func() { rig.Must(t, os.Remove(file.Name())) }
}

func free(t *testing.T, n *rig.Node) int64 {
	t.Helper()
	var stats syscall.Statfs_t
	rig.Must(t, syscall.Statfs(n.Data, &stats))
	return int64(stats.Bavail) * stats.Bsize
}

// writeSteadily has ada and bob take notes until check is called. That fails the test if a
// request has failed, if either host was restarted, or if the store lacks a note.
func writeSteadily(t *testing.T, n *rig.Node) (check func()) {
	t.Helper()
	hosts := []string{ada, bob}
	var ending atomic.Bool
	var writing sync.WaitGroup
	notes, pids := make([]strings.Builder, len(hosts)), make([]int, len(hosts))
	for i, host := range hosts {
		n.Get(host, "/").Is(t, http.StatusOK)
		pids[i] = n.Host(host).PID
		writing.Go(func() {
			for count, last := 0, false; !last; count++ {
				last = ending.Load()
				if reply := n.Post(host, "/notes", fmt.Sprint(count)); reply.Status != http.StatusOK {
					t.Errorf("note %d of %s: %v", count, host, reply)
					return
				}
				fmt.Fprintln(&notes[i], count)
				time.Sleep(notePause)
			}
		})
	}
	end := func() {
		ending.Store(true)
		writing.Wait()
	}
	t.Cleanup(end)
	return func() {
		t.Helper()
		end()
		for i, host := range hosts {
			seen := n.Host(host)
			rig.Equal(t, "the process of "+host, seen.PID, pids[i])
			rig.Equal(t, "the problem of "+host, seen.Problem, "")
			n.Run("host", "evict", host)
			rig.Equal(t, "the notes of "+host, n.Get(host, "/notes").Is(t, http.StatusOK).Body, notes[i].String())
		}
	}
}

// isKilled sends a request that the culprit does not survive, and returns the node's reason.
func isKilled(t *testing.T, n *rig.Node, path, problem string) (message string) {
	t.Helper()
	began := time.Now()
	if reply := n.Post(culprit, path, ""); reply.Err != nil || reply.Status < http.StatusBadGateway {
		t.Fatalf("%s: got %v, want the edge's own error", path, reply)
	}
	// The problem of an earlier kill is still shown.
	seen := n.AwaitHost(culprit, problem, func(h wire.Host) bool { return h.Problem == problem && h.LastFailure.At.After(began) })
	return seen.LastFailure.Message
}

// showsProblem looks where an operator would.
func showsProblem(t *testing.T, n *rig.Node, problem string) {
	t.Helper()
	rig.Contains(t, n.Run("host", "show", culprit), "Problem", problem)
	listed := n.Run("host", "list", "--problem", problem)
	rig.Contains(t, listed, culprit)
	rig.Equal(t, "a neighbour is listed", strings.Contains(listed, ada), false)
}

func awaitReadiness(t *testing.T, n *rig.Node, status int) (body string) {
	t.Helper()
	rig.Await(t, fmt.Sprint("/readyz to answer ", status), func() bool {
		reply := n.Call(http.MethodGet, "/readyz", "")
		body = reply.Body
		return reply.Status == status
	})
	return body
}

func setAside(t *testing.T, n *rig.Node) []string {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(n.Data, "aside", "*", "junk"))
	rig.Must(t, err)
	return folders
}
