package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// identity names one process for a whole boot, which a pid alone does not.
type identity struct {
	pid     int
	started uint64 // clock ticks since boot
}

// proc is a line of /proc/PID/stat.
type proc struct {
	identity
	state                           byte
	parent, group, session, threads int
	// ticks is the CPU time of the process and of the children that it has reaped, in hundredths of a second.
	ticks int
	// exiting is set from the start of the first thread's exit. status is valid from then on.
	exiting bool
	status  unix.WaitStatus
}

// flagExiting is the kernel's PF_EXITING.
const flagExiting = 0x4

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func readProc(pid int) (proc, error) {
	fd, err := unix.Open(procPath(pid, "stat"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return proc{}, err
	}
	defer func() { _ = unix.Close(fd) }()
	var buf [1024]byte
	n, err := unix.Read(fd, buf[:])
	if err != nil {
		return proc{}, err
	}
	// The program's name may contain spaces and brackets.
	fields := strings.Fields(string(buf[bytes.LastIndexByte(buf[:n], ')')+1 : n]))
	if len(fields) < 50 {
		return proc{}, unix.ESRCH
	}
	number := func(i int) int { n, _ := strconv.Atoi(fields[i]); return n }
	started, err := strconv.ParseUint(fields[19], 10, 64)
	return proc{
		identity: identity{pid: pid, started: started},
		state:    fields[0][0], parent: number(1), group: number(2), session: number(3), threads: number(17),
		ticks:   number(11) + number(12) + number(13) + number(14),
		exiting: number(6)&flagExiting != 0, status: unix.WaitStatus(number(49)),
	}, err
}

func vanished(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }

func readProcs(pids []int) ([]proc, error) {
	procs := make([]proc, 0, len(pids))
	for _, pid := range pids {
		p, err := readProc(pid)
		if err == nil {
			procs = append(procs, p)
		} else if !vanished(err) && !errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("inspect pid %d: %w", pid, err)
		}
	}
	return procs, nil
}

// numbersIn lists the entries of a /proc folder whose names are numbers.
func numbersIn(path string) ([]int, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(-1)
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

func listProcs() ([]proc, error) {
	pids, err := numbersIn("/proc")
	if err != nil {
		return nil, err
	}
	return readProcs(pids)
}

// dead is false for a process whose first thread ended before the others.
func (p proc) dead() bool { return (p.state == 'Z' || p.state == 'X') && p.threads <= 1 }

// variable returns a value from the environment that the process started with.
func (p proc) variable(name string) string {
	_, value, _ := strings.Cut("\x00"+string(p.environ()), "\x00"+name+"=")
	value, _, _ = strings.Cut(value, "\x00")
	return value
}

// environ reads /proc/PID/environ. The file is empty in the middle of an exec,
// so it is read again for as long as the process may be in one.
func (p proc) environ() []byte {
	path := procPath(p.pid, "environ")
	for range 10 {
		if env, err := os.ReadFile(path); err != nil || len(env) > 0 {
			return env
		}
		if now, err := readProc(p.pid); err != nil || now.state != 'R' && now.state != 'D' {
			break
		}
		time.Sleep(time.Millisecond)
	}
	env, _ := os.ReadFile(path)
	return env
}

// stopped reports whether no thread of the process can run.
func (p proc) stopped() bool {
	threads, err := numbersIn(procPath(p.pid, "task"))
	if err != nil {
		return vanished(err)
	}
	for _, tid := range threads {
		if t, err := readProc(tid); err == nil && !strings.ContainsRune("TtZX", rune(t.state)) {
			return false
		}
	}
	return true
}

// withPidfd calls use with a handle on exactly this process, unless it is gone.
func (id identity) withPidfd(use func(*os.File) error) error {
	fd, err := unix.PidfdOpen(id.pid, 0)
	if vanished(err) || errors.Is(err, unix.EINVAL) {
		return nil
	} else if err != nil {
		return err
	}
	f := pollable(fd)
	defer func() { _ = f.Close() }()
	now, err := readProc(id.pid)
	if err == nil && now.identity == id {
		err = use(f)
	}
	if vanished(err) {
		return nil
	}
	return err
}

func (id identity) signal(sig syscall.Signal) error {
	return id.withPidfd(func(f *os.File) error { return unix.PidfdSendSignal(int(f.Fd()), sig, nil, 0) })
}

func (id identity) awaitExit(ctx context.Context) error {
	return id.withPidfd(func(f *os.File) error {
		return awaitFile(ctx, f, func(fd int) bool {
			for {
				n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
				if !errors.Is(err, unix.EINTR) {
					return n > 0
				}
			}
		})
	})
}

func signalAll(procs []proc, sig syscall.Signal) error {
	var errs []error
	for _, p := range procs {
		if err := p.signal(sig); err != nil {
			errs = append(errs, fmt.Errorf("signal pid %d: %w", p.pid, err))
		}
	}
	return errors.Join(errs...)
}
