package vfork

import (
	"errors"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Process describes a new process.
type Process struct {
	// Flags are clone's. With CLONE_FILES, the descriptors that the script opens appear in the caller.
	Flags int
	// Cgroup is the descriptor of the cgroup to start in, or zero for the caller's.
	Cgroup int
}

type fork struct {
	step  *step
	pidfd int32
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags                  uint64
	pidfd                  *int32
	_, _, exitSignal, _, _ uint64
	_, _, _, cgroup        uint64
}

// Fork has the rest of the script run in a further process, which is the way into a pid namespace.
// That process is the caller's child too. The one before it must share the caller's descriptors.
func (s *Script) Fork(process Process) {
	f := &fork{pidfd: -1}
	flags, exitSignal := process.Flags|unix.CLONE_VM|unix.CLONE_VFORK|unix.CLONE_PIDFD, int(unix.SIGCHLD)
	if len(s.forks) > 0 {
		flags, exitSignal = flags|unix.CLONE_PARENT, 0
	}
	const what = "start a process"
	if process.Cgroup == 0 {
		// Containers often refuse clone3.
		f.step = s.Call(what, unix.SYS_CLONE, Int(flags|exitSignal), Int(0), Pointer(&f.pidfd)).resultOf
	} else {
		args := &cloneArgs{flags: uint64(flags) | unix.CLONE_INTO_CGROUP, pidfd: &f.pidfd, exitSignal: uint64(exitSignal), cgroup: uint64(process.Cgroup)}
		f.step = s.Call(what, unix.SYS_CLONE3, Pointer(args), Int(int(unsafe.Sizeof(*args)))).resultOf
	}
	s.forks = append(s.forks, f)
	s.ownFiles = process.Flags&unix.CLONE_FILES == 0
}

// Child is a process that has become another program. The caller must wait for it, and close PidFD.
type Child struct{ PID, PidFD int }

// Program is what a script's process becomes.
type Program struct {
	// Path is empty if At is a descriptor of the program.
	At        Arg
	Path      string
	Args, Env []string
	// ReapsOrphans has the kernel reap the program's children.
	ReapsOrphans bool
}

// ExecError says that all of a script succeeded but its exec.
type ExecError struct{ unix.Errno }

func (e ExecError) Unwrap() error { return e.Errno }

// signalAction is the kernel's struct sigaction. Its zero value is the default action.
type signalAction struct{ handler, _, _, _ uintptr }

const (
	signals       = 64
	ignoreHandler = 1
)

// Start runs the script, and then the program in the same process.
func (s *Script) Start(p Program) (Child, error) {
	args, argsErr := syscall.SlicePtrFromStrings(p.Args)
	env, envErr := syscall.SlicePtrFromStrings(p.Env)
	if argsErr != nil || envErr != nil {
		return Child{}, ExecError{unix.EINVAL}
	}
	// No handler of the caller's may run once signals are let through.
	usual := Pointer(new(signalAction))
	for signal := 1; signal <= signals; signal++ {
		s.Try(unix.SYS_RT_SIGACTION, Int(signal), usual, Int(0), Int(signals/8))
	}
	if p.ReapsOrphans {
		s.Call("ignore SIGCHLD", unix.SYS_RT_SIGACTION, Int(int(unix.SIGCHLD)), Pointer(&signalAction{handler: ignoreHandler}), Int(0), Int(signals/8))
	}
	s.Call("let signals through", unix.SYS_RT_SIGPROCMASK, Int(unix.SIG_SETMASK), Pointer(new(uint64)), Int(0), Int(signals/8))
	var exec *step
	if p.Path == "" {
		exec = s.Try(unix.SYS_EXECVEAT, p.At, Text(""), Pointer(&args[0]), Pointer(&env[0]), Int(unix.AT_EMPTY_PATH)).resultOf
	} else {
		exec = s.Try(unix.SYS_EXECVE, Text(p.Path), Pointer(&args[0]), Pointer(&env[0])).resultOf
	}
	err := s.run()
	if err == nil && exec.result != notRun {
		err = ExecError{exec.errno()}
	}
	s.closeOpened(err != nil)
	if err != nil {
		reap(s.forks)
		return Child{}, err
	}
	last := len(s.forks) - 1
	reap(s.forks[:last])
	return Child{PID: int(s.forks[last].step.result), PidFD: int(s.forks[last].pidfd)}, nil
}

// Run runs the script, and lets its process end.
func (s *Script) Run() error { return s.RunAndInspect(func(int) error { return nil }) }

// RunAndInspect is Run, and calls inspect while the process that has ended still has its folder in /proc.
func (s *Script) RunAndInspect(inspect func(pid int) error) error {
	err := s.run()
	if err == nil {
		err = inspect(int(s.forks[len(s.forks)-1].step.result))
	}
	s.closeOpened(err != nil)
	reap(s.forks)
	return err
}

func (s *Script) run() error {
	exit := newStep("", unix.SYS_EXIT_GROUP, Int(127))
	next := exit
	for i := len(s.steps) - 1; i >= 0; i-- {
		current := s.steps[i]
		current.ifZero, current.ifPositive, current.ifFailed = next, next, exit
		if current.what == "" {
			current.ifFailed = next
		}
		if current.skipTo != nil {
			current.ifZero = current.skipTo
		}
		next = current
	}
	for _, f := range s.forks {
		f.step.ifPositive = exit
	}
	// The new process inherits the blocked signals, so that it never runs a handler on the caller's stack.
	before := new(uint64)
	block := newStep("", unix.SYS_RT_SIGPROCMASK, Int(unix.SIG_SETMASK), Pointer(new(^uint64(0))), Pointer(before), Int(signals/8))
	unblock := newStep("", unix.SYS_RT_SIGPROCMASK, Int(unix.SIG_SETMASK), Pointer(before), Int(0), Int(signals/8))
	first := s.steps[0]
	block.ifZero, first.ifPositive, first.ifFailed = first, unblock, unblock
	follow(block)
	runtime.KeepAlive(block)
	return s.failure()
}

// follow makes the calls from first on. It touches no stack between them, since a new process shares the caller's.
func follow(first *step)

func reap(forks []*fork) {
	for _, f := range forks {
		if f.pidfd < 0 {
			continue
		}
		for errors.Is(unix.Waitid(unix.P_PIDFD, int(f.pidfd), new(unix.Siginfo), unix.WEXITED, nil), unix.EINTR) {
		}
		_ = unix.Close(int(f.pidfd)) // nothing is buffered
	}
}
