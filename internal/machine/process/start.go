package process

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
)

const activatorName = "torpor-activate"

// Command is a program to run in a tree, in the build's folder.
type Command struct {
	Args, Env             []string
	Stdin, Stdout, Stderr *os.File  // nil is /dev/null
	Inherit               *Endpoint // passed as fd 3, with LISTEN_FDS and LISTEN_PID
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
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = null.Close() }()

	pidfd := -1
	attr := &syscall.ProcAttr{Dir: t.paths.Build, Env: t.environment(c), Sys: &syscall.SysProcAttr{Setsid: true, PidFD: &pidfd}}
	for _, f := range []*os.File{c.Stdin, c.Stdout, c.Stderr} {
		if f == nil {
			f = null
		}
		attr.Files = append(attr.Files, f.Fd())
		t.sharePipe(f)
	}
	if c.Inherit != nil {
		attr.Files = append(attr.Files, c.Inherit.listener.Fd())
	}
	if t.rt.caps.Isolated {
		attr.Sys.Credential = &syscall.Credential{Uid: uint32(t.uid), Gid: uint32(t.gid)}
	}
	t.container.prepare(attr.Sys)

	p := &Process{tree: t, done: make(chan struct{})}
	v := t.view()
	if v != nil {
		v.made = t.takeNamespace()
		defer func() { _ = v.made.Close() }()
	}
	err = t.rt.spawner.run(v, func() (err error) {
		p.pid, err = t.spawn(c, attr)
		return err
	})
	runtime.KeepAlive(c)
	if err != nil {
		return nil, err
	}
	err = t.container.adopt(p.pid)
	t.mu.Lock()
	t.running = append(t.running, p)
	t.mu.Unlock()
	go p.reap(pollable(pidfd))
	if err != nil {
		return nil, fmt.Errorf("record the process: %w", errors.Join(err, p.Kill()))
	}
	return p, nil
}

// sharePipe lets the host reopen a pipe by name, as apps that log to /dev/stdout do.
func (t *Tree) sharePipe(f *os.File) {
	var st unix.Statfs_t
	if t.rt.caps.Isolated && unix.Fstatfs(int(f.Fd()), &st) == nil && st.Type == unix.PIPEFS_MAGIC {
		_ = f.Chown(t.uid, t.gid) // the descriptor itself works either way
	}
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

var shellVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// spawn runs on a spawner thread, which sees the same paths as the app.
func (t *Tree) spawn(c Command, attr *syscall.ProcAttr) (pid int, err error) {
	prog := program{name: c.Args[0], dir: attr.Dir}
	t.asHost(func() {
		// Behind a shell, a failed exec would be only an exit status.
		err = prog.find(attr.Env)
		if err == nil && (c.Inherit != nil || prog.isScript()) {
			err = prog.inspect()
		}
	})
	if err != nil {
		return 0, err
	}
	path, args := prog.path, c.Args
	if c.Inherit != nil {
		// Only the child knows its pid before the exec. A shell is the quickest
		// wrapper, but may be absent, and drops variables with unusual names.
		path, args = "/proc/self/exe", []string{activatorName, prog.path}
		if unix.Access("/bin/sh", unix.X_OK) == nil && !slices.ContainsFunc(attr.Env, func(e string) bool { return !shellVariable.MatchString(e) }) {
			path, args = "/bin/sh", []string{"sh", "-c", `export LISTEN_PID=$$; exec "$0" "$@"`, prog.path}
		}
		args = append(args, c.Args[1:]...)
	}
	pid, err = syscall.ForkExec(path, args, attr)
	if err != nil {
		t.asHost(func() { err = prog.explain(err) })
	}
	return pid, err
}

// activate is the main function of the wrapper that sets LISTEN_PID.
func activate() int {
	if len(os.Args) < 2 {
		return 2
	}
	err := syscall.Exec(os.Args[1], os.Args[1:], append(os.Environ(), "LISTEN_PID="+strconv.Itoa(os.Getpid())))
	fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", os.Args[1], err)
	return 127
}
