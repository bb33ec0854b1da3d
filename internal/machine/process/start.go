package process

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
	"torpor/internal/machine/sandbox"
	"torpor/internal/machine/vfork"
)

// Command is a program to run in a tree, in the build's folder or the image's working folder.
type Command struct {
	Args, Env             []string
	Stdin, Stdout, Stderr *os.File  // nil is /dev/null
	Inherit               *Endpoint // passed as fd 3, with LISTEN_FDS and LISTEN_PID
	// Terminal, if set, stands in for the three streams, and becomes the controlling terminal.
	Terminal *Terminal
	// Main marks the process that a stop signals first.
	Main bool
}

// Start runs a program in a session of its own. It fails with ErrStopped once
// Stop has begun, and with ErrFrozen while the tree is frozen.
func (t *Tree) Start(c Command) (*Process, error) {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return nil, fault.New(fault.InvalidConfig, "the command is empty; name a program to run")
	}
	if t.takeTurn(t.stopping) != nil {
		return nil, ErrStopped
	}
	defer t.endTurn()
	switch {
	case t.stopping.Err() != nil:
		return nil, ErrStopped
	case t.freezes > 0:
		return nil, ErrFrozen
	case c.Inherit != nil && (c.Inherit.tree != t || c.Inherit.listener == nil):
		return nil, errors.New("only the tree's own endpoint in inherit mode can be inherited")
	}
	child, err := t.spawn(c)
	if err != nil {
		return nil, err
	}
	p := &Process{tree: t, pid: child.PID, main: c.Main, done: make(chan struct{})}
	err = t.container.adopt(p.pid)
	t.mu.Lock()
	t.running = append(t.running, p)
	t.mu.Unlock()
	go p.reap(pollable(child.PidFD))
	if err != nil {
		return nil, fmt.Errorf("record the process: %w", errors.Join(err, p.Kill()))
	}
	return p, nil
}

func (t *Tree) spawn(c Command) (vfork.Child, error) {
	root := "/"
	if t.box != nil {
		// The host's user could not pass through the first process's folder in /proc, but can through the daemon's own.
		dir, err := os.OpenFile(t.box.Root(), unix.O_PATH, 0)
		if err != nil {
			return vfork.Child{}, fmt.Errorf("the host's sandbox has ended: %w", err)
		}
		defer func() { _ = dir.Close() }()
		root = fmt.Sprintf("/proc/self/fd/%d", dir.Fd())
	}
	env := t.environment(c)
	prog := program{name: c.Args[0], root: root, dir: t.paths.Work, inImage: t.spec.Config.HasImage()}
	var err error
	t.asHost(func() {
		// Behind a shell, a failed exec would be only an exit status.
		err = prog.find(env)
		if err == nil && (c.Inherit != nil || prog.isScript()) {
			err = prog.inspect()
		}
	})
	if err != nil {
		return vfork.Child{}, err
	}
	child, err := t.launch(c, &prog, env)
	if _, execFailed := errors.AsType[vfork.ExecError](err); execFailed {
		t.asHost(func() { err = prog.explain(err) })
	}
	return child, err
}

// launch writes the script that leads from the daemon to the program, and runs it.
func (t *Tree) launch(c Command, prog *program, env []string) (vfork.Child, error) {
	defer runtime.KeepAlive(c)
	s := vfork.New(vfork.Process{Flags: unix.CLONE_FILES})
	s.Write("", "/proc/self/oom_score_adj", hostOOMScore)
	null := s.OpenPath("open /dev/null", os.DevNull, unix.O_RDWR)
	become := vfork.Program{Path: prog.path, Args: c.Args, Env: env}
	if c.Inherit != nil {
		become = activated(s, prog, become)
	}
	watched := t.spec.RefusedWrite != nil && t.box != nil
	process := vfork.Process{Cgroup: t.container.descriptor()}
	if watched {
		process.Flags = unix.CLONE_FILES
	}
	if t.box != nil {
		t.box.Enter(s, process, t.privateNetwork())
	} else {
		s.Fork(process)
	}
	s.Call("start a session", unix.SYS_SETSID)
	s.Call("set no_new_privs", unix.SYS_PRCTL, vfork.Int(unix.PR_SET_NO_NEW_PRIVS), vfork.Int(1))
	var listener vfork.Kept
	var err error
	if watched {
		listener, err = sandbox.WatchWrites(s)
	}
	s.OwnFiles()
	if t.landlock != nil {
		t.landlock.Enforce(s)
	}
	passFiles(s, c, null)
	if c.Terminal != nil {
		s.Call("take the terminal", unix.SYS_IOCTL, vfork.Int(0), vfork.Int(unix.TIOCSCTTY))
	}
	t.setLimits(s)
	if err := errors.Join(err, t.becomeUser(s)); err != nil {
		return vfork.Child{}, err
	}
	s.Call("enter "+t.paths.Work, unix.SYS_CHDIR, vfork.Text(t.paths.Work))
	child, err := s.Start(become)
	if err == nil && watched {
		t.rt.cleaning.Go(func() { sandbox.AnswerWrites(t.released, listener, t.spec.RefusedWrite) })
	}
	return child, err
}

// passFiles may go in order: the daemon's own first three descriptors are open,
// so no file that is passed has a number that an earlier one takes.
func passFiles(s *vfork.Script, c Command, null vfork.Arg) {
	files := []*os.File{c.Stdin, c.Stdout, c.Stderr}
	if c.Terminal != nil {
		files = slices.Repeat([]*os.File{c.Terminal.device}, len(files))
	}
	if c.Inherit != nil {
		files = append(files, c.Inherit.listener)
	}
	for fd, file := range files {
		switch {
		case file == nil:
			s.Call("pass on /dev/null", unix.SYS_DUP3, null, vfork.Int(fd))
		case int(file.Fd()) == fd:
			s.Call("pass on a file", unix.SYS_FCNTL, vfork.Int(fd), vfork.Int(unix.F_SETFD))
		default:
			s.Call("pass on a file", unix.SYS_DUP3, vfork.Int(int(file.Fd())), vfork.Int(fd))
		}
	}
}

// becomeUser has a script's process give up the daemon's privileges.
func (t *Tree) becomeUser(s *vfork.Script) error {
	if !t.rt.caps.Isolated {
		if t.box != nil && os.Geteuid() == 0 {
			// With root's capabilities, an app could take its sandbox apart.
			const noRoot, noRootLocked = 1 << 0, 1 << 1
			s.Call("give up root's capabilities", unix.SYS_PRCTL, vfork.Int(unix.PR_SET_SECUREBITS), vfork.Int(noRoot|noRootLocked))
		}
		return nil
	}
	if err := t.box.EnterImage(s); err != nil {
		return err
	}
	wanted := t.spec.Config.Image.Groups
	// The spare entry gives an empty list an address.
	groups := make([]uint32, len(wanted)+1)
	for i, group := range wanted {
		groups[i] = uint32(group)
	}
	const what = "switch to the host's user"
	uid, gid := vfork.Int(t.spec.Owner().UID), vfork.Int(t.spec.Owner().GID)
	s.Call(what, unix.SYS_SETGROUPS, vfork.Int(len(wanted)), vfork.Pointer(&groups[0]))
	s.Call(what, unix.SYS_SETRESGID, gid, gid, gid)
	s.Call(what, unix.SYS_SETRESUID, uid, uid, uid)
	return nil
}

// environment keeps the last value of each name, as os/exec does.
func (t *Tree) environment(c Command) []string {
	all := append(slices.Clone(c.Env), markVar+"="+t.mark())
	seen := map[string]bool{}
	if c.Inherit != nil {
		all = append(all, "LISTEN_FDS=1")
		seen["LISTEN_PID"] = true
	}
	var env []string
	for _, entry := range slices.Backward(all) {
		if name, _, _ := strings.Cut(entry, "="); !seen[name] {
			env = append(env, entry)
			seen[name] = true
		}
	}
	slices.Reverse(env)
	return env
}
