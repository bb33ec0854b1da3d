package process

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/vfork"
)

const activatorName = "torpor-activate"

var shellVariable = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// activated puts a wrapper that sets LISTEN_PID in front of a program, since only the child knows its pid.
// A shell is the quickest, but may be absent, and drops variables with unusual names.
func activated(s *vfork.Script, prog *program, p vfork.Program) vfork.Program {
	unusual := slices.ContainsFunc(p.Env, func(entry string) bool { return !shellVariable.MatchString(entry) })
	if !unusual && prog.whyNotExecutable("/bin/sh") == "" {
		return vfork.Program{Path: "/bin/sh", Args: slices.Concat([]string{"sh", "-c", `export LISTEN_PID=$$; exec "$0" "$@"`, p.Path}, p.Args[1:]), Env: p.Env}
	}
	self := s.OpenPath("open the daemon's program", "/proc/self/exe", unix.O_PATH)
	// The descriptor must not be the one that the listener takes.
	self = s.Open("open the daemon's program", unix.SYS_FCNTL, self, vfork.Int(unix.F_DUPFD_CLOEXEC), vfork.Int(4))
	return vfork.Program{At: self, Args: slices.Concat([]string{activatorName, p.Path}, p.Args[1:]), Env: p.Env}
}

// activate is the main function of the wrapper.
func activate() int {
	if len(os.Args) < 2 {
		return 2
	}
	err := syscall.Exec(os.Args[1], os.Args[1:], append(os.Environ(), "LISTEN_PID="+strconv.Itoa(os.Getpid())))
	fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", os.Args[1], err)
	return 127
}
