// Package vfork runs a list of system calls in a new process that borrows the caller's memory.
//
// A Go program has many threads, so it cannot enter a user namespace, and os/exec can do little
// between its fork and its exec. A script can do both, and costs no copy of the caller's memory
// and no helper program. The new process runs no Go code: a loop in assembly makes the calls.
package vfork

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// step is one system call. The assembly reads its fields by the names in go_asm.h.
type step struct {
	trap uintptr
	// args point at the arguments, so that one can be the result of an earlier step.
	args [6]*uintptr
	// result is what the kernel returned: a negative errno for a failure.
	result uintptr
	// The next step depends on the result. With none, the loop returns, which only the caller's own thread may do.
	ifZero, ifPositive, ifFailed *step

	// skipTo is where a step that returns zero goes on, if not at the next.
	skipTo *step

	values [6]uintptr
	// given keeps what the arguments point at from the garbage collector.
	given []Arg
	// what describes the step in an error. Without it, the step's failure is ignored.
	what string
}

// notRun is the result of a step until it returns.
const notRun = ^uintptr(unix.ECANCELED) + 1

func newStep(what string, trap uintptr, args ...Arg) *step {
	s := &step{trap: trap, result: notRun, given: args, what: what}
	for i := range s.args {
		s.args[i] = &s.values[i]
	}
	for i, arg := range args {
		s.values[i] = arg.number + uintptr(arg.pointer)
		if arg.resultOf != nil {
			s.args[i] = &arg.resultOf.result
		}
	}
	return s
}

func (s *step) errno() unix.Errno {
	if n := -int(s.result); n > 0 && n < 4096 {
		return unix.Errno(n)
	}
	return 0
}

// Arg is an argument of a system call.
type Arg struct {
	number   uintptr
	pointer  unsafe.Pointer
	resultOf *step
}

// Int passes a number.
func Int(n int) Arg { return Arg{number: uintptr(n)} }

// Text passes a string, up to its first NUL.
func Text(text string) Arg { return Pointer(&append([]byte(text), 0)[0]) }

// Pointer passes the address of a value.
func Pointer[T any](value *T) Arg { return Arg{pointer: unsafe.Pointer(value)} }

// Here stands for the working folder, in the calls that take a folder's descriptor.
var Here = Int(unix.AT_FDCWD)

// Script is a list of system calls, to be run once. The first failure ends it.
type Script struct {
	steps []*step
	forks []*fork
	// opened has the steps whose descriptors are in the caller's table, each with the step that closes it, if any.
	opened map[*step]*step
	// ownFiles is set once the script's process has a table of descriptors of its own.
	ownFiles bool
}

// New returns a script that runs in a new process.
func New(process Process) *Script {
	s := &Script{opened: map[*step]*step{}}
	s.Fork(process)
	return s
}

// Call adds a call, and returns its result for later calls. what completes "could not ...".
func (s *Script) Call(what string, trap uintptr, args ...Arg) Arg {
	added := newStep(what, trap, args...)
	s.steps = append(s.steps, added)
	return Arg{resultOf: added}
}

// Try adds a call whose failure is ignored.
func (s *Script) Try(trap uintptr, args ...Arg) Arg { return s.Call("", trap, args...) }

// Insist is Call for a call that returns zero and may be repeated. While it fails, it is tried again for about a second.
func (s *Script) Insist(what string, trap uintptr, args ...Arg) {
	last := newStep(what, trap, args...)
	for pause := time.Millisecond; pause < time.Second; pause *= 2 {
		s.Try(trap, args...).resultOf.skipTo = last
		s.Try(unix.SYS_NANOSLEEP, Pointer(new(unix.NsecToTimespec(pause.Nanoseconds()))))
	}
	s.steps = append(s.steps, last)
}

// Open is Call for a call that returns a descriptor, which must have close-on-exec.
// The descriptor is closed when the script has run, unless it is kept.
func (s *Script) Open(what string, trap uintptr, args ...Arg) Arg {
	fd := s.Call(what, trap, args...)
	if !s.ownFiles {
		s.opened[fd.resultOf] = nil
	}
	return fd
}

// OpenPath opens an existing path. With an empty what, a failure is ignored.
func (s *Script) OpenPath(what, path string, flags int) Arg {
	return s.Open(what, unix.SYS_OPENAT, Here, Text(path), Int(flags|unix.O_CLOEXEC))
}

// Close closes a descriptor at this point of the script.
func (s *Script) Close(fd Arg) {
	closed := s.Try(unix.SYS_CLOSE, fd)
	if !s.ownFiles {
		s.opened[fd.resultOf] = closed.resultOf
	}
}

// Write writes to an existing file, such as one in /proc. With an empty what, a failure is ignored.
func (s *Script) Write(what, path, text string) {
	fd := s.OpenPath(what, path, unix.O_WRONLY)
	s.Call(what, unix.SYS_WRITE, fd, Text(text), Int(len(text)))
	s.Close(fd)
}

// Kept is a descriptor that the caller owns once the script has succeeded.
type Kept struct{ step *step }

// Keep hands the descriptor that Open returned to the caller. The process must still share the caller's descriptors.
func (s *Script) Keep(fd Arg) Kept {
	s.opened[fd.resultOf] = keptMark
	return Kept{fd.resultOf}
}

// keptMark stands in opened for the step that would close a descriptor.
var keptMark = new(step)

// FD returns the descriptor, or -1 if a call whose failure is ignored did not make one.
func (k Kept) FD() int { return max(int(k.step.result), -1) }

// OwnFiles gives the process a copy of the descriptors that it has shared with the caller so far.
func (s *Script) OwnFiles() {
	if !s.ownFiles {
		s.Call("copy the descriptors", unix.SYS_UNSHARE, Int(unix.CLONE_FILES))
		s.ownFiles = true
	}
}

func (s *Script) closeOpened(failed bool) {
	for opened, closer := range s.opened {
		open := closer == nil || closer.result == notRun || closer == keptMark && failed
		if open && opened.errno() == 0 {
			_ = unix.Close(int(opened.result)) // nothing is buffered
		}
	}
}

func (s *Script) failure() error {
	for _, ran := range s.steps {
		if errno := ran.errno(); errno != 0 && ran.what != "" {
			return fmt.Errorf("could not %s: %w", ran.what, errno)
		}
	}
	return nil
}
