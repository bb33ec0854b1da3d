package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/machine/vfork"
)

const (
	// connecting is the right to reach a Unix socket. It came with Landlock's ninth version, and before that is never refused.
	connecting = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	reading    = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR | connecting
	// ofFiles are the rights that a file, and not only a folder, can be given.
	ofFiles = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | connecting
	// writing is every right up to Landlock's third version, and connecting.
	writing = (unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1) | connecting
)

// Landlock restricts a host's access to files where it can have no namespaces.
type Landlock struct {
	ruleset *os.File
	known   uint64
}

// Access is what a host may do with the machine's files. It may read all that is not hidden.
type Access struct {
	Hidden []string
	// Own are writable, and Build is readable, though they lie in what is hidden.
	Own   []string
	Build string
	// Private is hidden too, but for the Programs in it. So is Log, with its copies.
	Private, Programs []string
	Log               string
}

// sharedFolders are writable for every host, since none can have its own.
var sharedFolders = []string{"/tmp", "/var/tmp", "/dev", "/proc"}

// NewLandlock fails on a kernel without Landlock's second version, since the first forbids every rename between folders.
func NewLandlock(access Access) (*Landlock, error) {
	version := landlockVersion()
	if version < 2 {
		return nil, errors.New("it needs Linux 5.19, with Landlock among the security modules")
	}
	l := &Landlock{known: writing}
	if version == 2 {
		l.known &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if !LandlockGuardsSockets() {
		l.known &^= connecting
	}
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: l.known}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return nil, fmt.Errorf("make a Landlock ruleset: %w", errno)
	}
	l.ruleset = os.NewFile(fd, "landlock")
	hidden := slices.Concat(access.Hidden, access.Private, copiesOfLog(access.Log))
	err := errors.Join(l.allow("/", unix.LANDLOCK_ACCESS_FS_READ_DIR), l.allowAround("/", hidden, reading), l.allow(access.Build, reading))
	// The daemon's own program may start an app, and may lie in what is private.
	err = errors.Join(err, l.allow("/proc/self/exe", reading))
	for _, program := range access.Programs {
		if !slices.ContainsFunc(access.Hidden, func(secret string) bool { return config.Within(program, secret) }) {
			err = errors.Join(err, l.allowAround(program, hidden, reading))
		}
	}
	for _, folder := range sharedFolders {
		err = errors.Join(err, l.allowAround(folder, append(slices.Clip(hidden), access.Build), writing))
	}
	for _, folder := range access.Own {
		err = errors.Join(err, l.allow(folder, writing))
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// allowAround gives rights to all at or below path that is not hidden. Landlock can only allow, so a folder that contains something hidden is allowed entry by entry.
func (l *Landlock) allowAround(path string, hidden []string, rights uint64) error {
	if slices.Contains(hidden, path) {
		return nil
	}
	if !slices.ContainsFunc(hidden, func(secret string) bool { return config.Within(secret, path) }) {
		return l.allow(path, rights)
	}
	entries, _ := os.ReadDir(path) // what the daemon cannot list stays closed
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			continue
		}
		if err := l.allowAround(filepath.Join(path, entry.Name()), hidden, rights); err != nil {
			return err
		}
	}
	return nil
}

func (l *Landlock) allow(path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // it has gone, or is out of the daemon's reach too
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= ofFiles
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights & l.known, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, l.ruleset.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("add a Landlock rule for %s: %w", path, errno)
	}
	return nil
}

// AllowTerminal lets the processes that start from now on open one terminal, though Terminals is hidden.
func (l *Landlock) AllowTerminal(terminal *os.File) error {
	return l.allow(fmt.Sprintf("/proc/self/fd/%d", terminal.Fd()), writing)
}

// LandlockGuardsSockets reports whether this kernel's Landlock keeps a host from the Unix sockets in what is hidden.
func LandlockGuardsSockets() bool { return landlockVersion() >= 9 }

// landlockVersion returns zero for a kernel without Landlock.
func landlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// Enforce restricts a script's process, which must have set no_new_privs.
func (l *Landlock) Enforce(s *vfork.Script) {
	s.Call("enforce Landlock's rules", unix.SYS_LANDLOCK_RESTRICT_SELF, vfork.Int(int(l.ruleset.Fd())))
}

// Close may be called on nil.
func (l *Landlock) Close() {
	if l != nil {
		_ = l.ruleset.Close() // nothing is buffered
	}
}
