package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"unsafe"

	securejoin "github.com/cyphar/filepath-securejoin"
	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"torpor/internal/machine/vfork"
)

// RefusedWrite is a place that is read-only, and that the app tried to change or asked whether it may.
type RefusedWrite struct {
	Path string
	// Folder is set if Path is a folder, or was to become one.
	Folder bool
}

// writeCall says where a system call has its arguments. A position of -1 means that it has no such argument.
type writeCall struct {
	at, path, flags int
	// writes are the flags that make the call a write.
	writes uint64
	folder bool
}

const (
	openWrites = unix.O_WRONLY | unix.O_RDWR | unix.O_TRUNC
	none       = -1
)

var writeCalls = map[string]writeCall{
	"open": {none, 0, 1, openWrites | unix.O_CREAT, false}, "openat": {0, 1, 2, openWrites | unix.O_CREAT, false},
	"access": {none, 0, 1, unix.W_OK, false}, "faccessat": {0, 1, 2, unix.W_OK, false}, "faccessat2": {0, 1, 2, unix.W_OK, false},
	"mkdir": {none, 0, none, 0, true}, "mkdirat": {0, 1, none, 0, true},
	"creat": {none, 0, none, 0, false}, "mknodat": {0, 1, none, 0, false},
	"symlink": {none, 1, none, 0, false}, "symlinkat": {1, 2, none, 0, false},
	"rename": {none, 1, none, 0, false}, "renameat": {2, 3, none, 0, false}, "renameat2": {2, 3, none, 0, false},
}

// watchedCalls has those of writeCalls that this architecture has, by number, and the filter that reports them.
type watchedCalls struct {
	byNumber map[int32]writeCall
	filter   *unix.SockFprog
}

var watched = sync.OnceValues(func() (w watchedCalls, err error) {
	info, err := arch.GetInfo("")
	if err != nil {
		return w, err
	}
	w.byNumber = map[int32]writeCall{}
	var groups []seccomp.SyscallGroup
	for _, name := range slices.Sorted(maps.Keys(writeCalls)) {
		number, exists := info.SyscallNames[name]
		if !exists {
			continue
		}
		w.byNumber[int32(number)] = writeCalls[name]
		groups = append(groups, seccomp.SyscallGroup{Action: unix.SECCOMP_RET_USER_NOTIF, Names: []string{name}})
	}
	w.filter, err = assemble(groups...)
	return w, err
})

// WatchWrites has the kernel ask before each call of a script's process, and of its descendants, that may be a write. That is slow, so
// only a check does it. The process must have set no_new_privs, and must share the daemon's descriptors. AnswerWrites must follow its start.
func WatchWrites(s *vfork.Script) (vfork.Kept, error) {
	w, err := watched()
	if err != nil {
		return vfork.Kept{}, err
	}
	// Where the kernel refuses, the check goes on without the watch.
	return s.Keep(s.Open("", unix.SYS_SECCOMP, vfork.Int(unix.SECCOMP_SET_MODE_FILTER), vfork.Int(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), vfork.Pointer(w.filter))), nil
}

// question and answer are the kernel's struct seccomp_notif and struct seccomp_notif_resp.
type question struct {
	id          uint64
	pid, flags  uint32
	call        int32
	arch        uint32
	instruction uint64
	args        [6]uint64
}

type answer struct {
	id           uint64
	value        int64
	errno, flags uint32
}

// AnswerWrites lets each call go on, and reports those that the read-only files refuse. It returns when ctx ends or the processes are gone.
func AnswerWrites(ctx context.Context, listener vfork.Kept, report func(RefusedWrite)) {
	fd := listener.FD()
	if fd < 0 {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	w, _ := watched() // WatchWrites has succeeded
	const pollMilliseconds = 50
	for ctx.Err() == nil {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, _ = unix.Poll(ready, pollMilliseconds) // after an error nothing is ready
		if ready[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var q question
		if ready[0].Revents&unix.POLLIN == 0 {
			continue
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&q))); errno != 0 {
			continue // the caller was interrupted
		}
		if refused, found := w.byNumber[q.call].judge(&q); found {
			report(refused)
		}
		reply := answer{id: q.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply))) // the same holds
	}
}

func (c writeCall) judge(q *question) (RefusedWrite, bool) {
	if c.flags != none && q.args[c.flags]&c.writes == 0 {
		return RefusedWrite{}, false
	}
	root := fmt.Sprintf("/proc/%d/root", q.pid)
	name, err := c.pathOf(q)
	if err == nil {
		name, err = securejoin.SecureJoin(root, name)
	}
	if err != nil {
		return RefusedWrite{}, false
	}
	info, err := os.Stat(name)
	exists := err == nil
	creates := c.flags == none || q.args[c.flags]&c.writes&unix.O_CREAT != 0
	switch {
	case exists && (c.folder || !info.IsDir() && !info.Mode().IsRegular()):
		return RefusedWrite{}, false
	case !exists && !creates:
		return RefusedWrite{}, false
	}
	var filesystem unix.Statfs_t
	for at := name; errors.Is(unix.Statfs(at, &filesystem), unix.ENOENT) && at != root; {
		at = path.Dir(at)
	}
	refused := RefusedWrite{Path: path.Join("/", name[len(root):]), Folder: c.folder || exists && info.IsDir()}
	return refused, filesystem.Flags&unix.ST_RDONLY != 0
}

// pathOf returns the call's path, made absolute.
func (c writeCall) pathOf(q *question) (string, error) {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", q.pid))
	if err != nil {
		return "", err
	}
	defer func() { _ = memory.Close() }()
	buffer := make([]byte, unix.PathMax)
	_, _ = memory.ReadAt(buffer, int64(q.args[c.path])) // the path may end just before memory that is not mapped
	name := unix.ByteSliceToString(buffer)
	if path.IsAbs(name) {
		return name, nil
	}
	from := "cwd"
	if c.at != none && int32(q.args[c.at]) != unix.AT_FDCWD {
		from = fmt.Sprintf("fd/%d", int32(q.args[c.at]))
	}
	folder, err := os.Readlink(fmt.Sprintf("/proc/%d/%s", q.pid, from))
	return folder + "/" + name, err
}
