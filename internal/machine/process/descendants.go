package process

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
)

// descendants finds a process and all that it has started, also in other process groups and sessions.
// It misses only a daemon: an orphan in a session that no search has seen.
type descendants struct {
	of       *Process
	sessions map[int]bool
}

func (p *Process) descendants() descendants { return descendants{p, map[int]bool{p.pid: true}} }

func (d descendants) search() (found []proc, err error) {
	d.of.mu.Lock()
	reaped := d.of.reaped
	d.of.mu.Unlock()
	members, err := d.of.tree.container.members()
	if d.of.tree.released.Err() != nil {
		return nil, nil
	}
	if reaped && slices.ContainsFunc(members, func(m proc) bool { return m.pid == d.of.pid }) {
		delete(d.sessions, d.of.pid) // the pid was reused, so the session is another's
	}
	pids := map[int]bool{}
	for grew := true; grew; {
		grew = false
		for _, m := range members {
			if !pids[m.pid] && !m.dead() && (d.sessions[m.session] || pids[m.parent]) {
				pids[m.pid], d.sessions[m.session], grew = true, true, true
				found = append(found, m)
			}
		}
	}
	return found, err
}

// signalAndWait reports whether there was any process to signal.
func (d descendants) signalAndWait(ctx context.Context, sig syscall.Signal) (some bool, err error) {
	found, err := d.search()
	err = errors.Join(err, signalAll(found, sig))
	for _, p := range found {
		if err := p.awaitExit(ctx); err != nil {
			return true, fmt.Errorf("pid %d still runs: %w", p.pid, err)
		}
	}
	return len(found) > 0, err
}

func (d descendants) kill() error {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	for ctx.Err() == nil {
		if some, err := d.signalAndWait(ctx, syscall.SIGKILL); err != nil || !some {
			return err
		}
	}
	return ctx.Err()
}

// KillAll kills the process and all that it has started, and returns once they are gone.
func (p *Process) KillAll() error { return p.descendants().kill() }

// End is KillAll, after a SIGTERM and a wait until grace ends.
func (p *Process) End(grace context.Context) error {
	all := p.descendants()
	if some, err := all.signalAndWait(grace, syscall.SIGTERM); err == nil && !some {
		return nil
	}
	return all.kill()
}
