package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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
	uid     int // the host's own uid, or zero

	mu       sync.Mutex
	known    map[identity]bool
	sessions map[int]bool // begun by this daemon for the tree
	since    uint64       // no member is older
}

func newGroup(mark string) *group {
	return &group{mark: mark, known: map[identity]bool{}, sessions: map[int]bool{}}
}

// prepare sets no parent-death signal: the guardian finds children through
// their parents, so it needs those alive.
func (g *group) prepare(*syscall.SysProcAttr) {}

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

// claims recognises a member without the help of its relatives.
func (g *group) claims(p proc) bool {
	if g.known[p.identity] {
		return true
	}
	// The mark in the mount namespace is one that an app cannot erase.
	mark, err := os.Readlink(procPath(p.pid, "root"+markLink))
	if err != nil {
		mark = p.variable(markVar)
	}
	if mark != "" {
		return mark == g.mark || strings.HasSuffix(g.mark, "/") && strings.HasPrefix(mark, g.mark)
	}
	// Session ids are reused and other daemons may use the same uids, so
	// these count only for orphans that came to this daemon.
	var st unix.Stat_t
	return p.parent == os.Getpid() &&
		(g.sessions[p.session] || g.uid != 0 && unix.Stat(procPath(p.pid, ""), &st) == nil && int(st.Uid) == g.uid)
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
			if found[p.parent] || sessions[p.session] || first && g.claims(p) {
				found[p.pid], sessions[p.session], g.known[p.identity], grew = true, true, true, true
				if !p.dead() {
					members = append(members, p)
				}
			}
		}
	}
	return members, nil
}

// members confirms an empty result, since a search misses a process that
// forks and exits while it runs.
func (g *group) members() ([]proc, error) {
	if members, err := g.search(); err != nil || len(members) > 0 {
		return members, err
	}
	return g.search()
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

// freeze leaves the work to awaitFrozen, which must repeat it for new children.
func (g *group) freeze() error { return nil }

func (g *group) awaitFrozen(ctx context.Context) error {
	// A child forked just before its parent stopped shows only in the next search.
	for quiet, delay := 0, 100*time.Microsecond; quiet < 2; {
		members, err := g.members()
		if err != nil {
			return err
		}
		quiet++
		for _, p := range members {
			if !p.stopped() {
				quiet = 0
				err = errors.Join(err, p.signal(syscall.SIGSTOP))
			}
		}
		if err == nil && quiet == 0 {
			err = pause(ctx, delay)
			if delay = 2 * delay; delay > 20*time.Millisecond {
				// A parent inside vfork cannot stop until its stopped child has gone on.
				delay, err = time.Millisecond, errors.Join(err, g.thaw(), pause(ctx, time.Millisecond))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *group) thaw() error {
	members, err := g.members()
	return errors.Join(err, signalAll(members, syscall.SIGCONT))
}

func (g *group) outOfMemory() bool { return false }

func (g *group) release() error {
	reapOrphans()
	return ignoreMissing(os.Remove(filepath.Join(g.records.dir, g.treeID)))
}

func (g *group) proof() Proof { return GroupEmpty }
