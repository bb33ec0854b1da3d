package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"torpor/internal/machine/wait"
)

// markVar names the tree in the environment of each of its processes.
const markVar = "TORPOR_TREE"

// treeMark with an empty tree id stands for every tree of the node.
func treeMark(nodeID, treeID string) string { return nodeID + "/" + treeID }

// group contains a tree without a cgroup, by searching /proc for its processes.
type group struct {
	mark    string
	treeID  string
	records records
	// first is the process that adopts the orphans of the tree's sandbox, or zero.
	first int

	mu       sync.Mutex
	known    map[identity]bool
	sessions map[int]bool // begun by this daemon for the tree
	since    uint64       // the start time of the first process; no member is older
}

func newGroup(mark string) *group {
	return &group{mark: mark, known: map[identity]bool{}, sessions: map[int]bool{}}
}

func (g *group) descriptor() int { return 0 }

func (g *group) adopt(pid int) error {
	p, err := readProc(pid)
	if err != nil {
		return err
	}
	g.mu.Lock()
	if len(g.sessions) == 0 {
		g.since = p.started
	}
	g.known[p.identity], g.sessions[pid] = true, true
	g.mu.Unlock()
	return g.records.add(g.treeID, p.identity)
}

// recognises reports whether p is a member by its own marks, whatever its parent is.
func (g *group) recognises(p proc) bool {
	if g.known[p.identity] {
		return true
	}
	if g.first != 0 {
		// Whatever a process of a sandbox does, its parent is a member or the first process.
		return p.parent == g.first
	}
	if mark := p.variable(markVar); mark != "" {
		return mark == g.mark || strings.HasSuffix(g.mark, "/") && strings.HasPrefix(mark, g.mark)
	}
	// Session ids are reused, so one counts only for an orphan that this daemon has adopted.
	return p.parent == os.Getpid() && g.sessions[p.session]
}

func (g *group) search() ([]proc, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	all, err := listProcs()
	if err != nil {
		return nil, err
	}
	ownSession, _ := unix.Getsid(0)
	var members []proc
	found, sessions := map[int]bool{}, map[int]bool{}
	for first, grew := true, true; grew; first = false {
		grew = false
		for _, p := range all {
			// Every tree runs in sessions of its own.
			if found[p.pid] || p.started < g.since || p.session == ownSession || p.session == 0 {
				continue
			}
			if found[p.parent] || sessions[p.session] || first && g.recognises(p) {
				found[p.pid] = true
				sessions[p.session] = true
				g.known[p.identity] = true
				grew = true
				if !p.dead() {
					members = append(members, p)
				}
			}
		}
	}
	return members, nil
}

// members repeats a search that finds nothing, since a search misses a process
// that forks and exits meanwhile.
func (g *group) members() ([]proc, error) {
	if members, err := g.search(); err != nil || len(members) > 0 {
		return members, err
	}
	return g.search()
}

func (g *group) pids() (pids []int, err error) {
	members, err := g.members()
	for _, p := range members {
		pids = append(pids, p.pid)
	}
	return pids, err
}

func (g *group) awaitEmpty(ctx context.Context) error { return g.drain(ctx, 0) }

func (g *group) kill(ctx context.Context) error { return g.drain(ctx, syscall.SIGKILL) }

func (g *group) drain(ctx context.Context, sig syscall.Signal) error {
	for {
		members, err := g.members()
		if err != nil || len(members) == 0 {
			return err
		}
		if err := signalAll(members, sig); err != nil {
			return err
		}
		for _, p := range members {
			if err := p.awaitExit(ctx); err != nil {
				return fmt.Errorf("pid %d still runs: %w", p.pid, err)
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// freeze leaves the work to awaitFrozen, which must also stop each new child.
func (g *group) freeze() error { return nil }

func (g *group) awaitFrozen(ctx context.Context) error {
	delays := backoff.ExponentialBackOff{InitialInterval: 100 * time.Microsecond, Multiplier: 2, MaxInterval: time.Second}
	// A child forked just before its parent stopped shows only in the next search,
	// so two searches in a row must find every member stopped.
	for cleanSearches := 0; cleanSearches < 2; {
		members, err := g.members()
		if err != nil {
			return err
		}
		cleanSearches++
		for _, p := range members {
			if !p.stopped() {
				cleanSearches = 0
				err = errors.Join(err, p.signal(syscall.SIGSTOP))
			}
		}
		if err == nil && cleanSearches == 0 {
			delay := delays.NextBackOff()
			err = wait.Sleep(ctx, delay)
			if delay > 10*time.Millisecond {
				// A parent inside vfork cannot stop while its child is stopped, so the tree runs for a moment.
				err = errors.Join(err, g.thaw(), wait.Sleep(ctx, time.Millisecond))
				delays.InitialInterval = time.Millisecond
				delays.Reset()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *group) thaw() error { return g.thawExcept(nil) }

func (g *group) thawExcept(stopped []proc) error {
	members, err := g.members()
	members = slices.DeleteFunc(members, func(p proc) bool {
		return slices.ContainsFunc(stopped, func(other proc) bool { return other.identity == p.identity })
	})
	// Children go first, since a shell that finds its job stopped takes the terminal from it.
	slices.Reverse(members)
	return errors.Join(err, signalAll(members, syscall.SIGCONT))
}

func (g *group) outOfMemory() bool { return false }

func (g *group) release() error {
	reapOrphans()
	return ignoreMissing(os.Remove(filepath.Join(g.records.dir, g.treeID)))
}

func (g *group) proof() Proof { return GroupEmpty }
