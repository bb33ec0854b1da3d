package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a long-running child of the test.
type Process struct {
	Stdout, Stderr Output

	t    testing.TB
	cmd  *exec.Cmd
	done chan struct{}
}

// Spawn starts cmd. If it still runs when the test ends, it is killed.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := spawn(t, cmd)
	t.Cleanup(p.Kill)
	return p
}

func spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// A test binary that panics or times out runs no clean-up.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = &p.Stdout, &p.Stderr
	}
	cmd.WaitDelay = time.Second // a grandchild may keep the pipes open
	Must(t, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // the outcome is read from ProcessState
	}()
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends sig to a process that must still be running.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	Must(p.t, p.cmd.Process.Signal(sig))
}

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have exited already
	<-p.done
}

// Wait returns the exit status. A process that does not exit is made to dump
// its goroutines, and fails the test.
func (p *Process) Wait() int {
	p.t.Helper()
	if !eventually(func() bool { return !p.Running() }) {
		p.t.Errorf("%s did not exit within %s", p.cmd.Path, Timeout)
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // Kill follows either way
		eventually(func() bool { return !p.Running() })
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Output collects what a process writes, and can be read meanwhile.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// WithEnv lists the live processes whose environment has all of the NAME=value pairs.
func WithEnv(t testing.TB, pairs ...string) []int {
	t.Helper()
	entries, err := os.ReadDir("/proc")
	Must(t, err)
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && hasEnv(pid, pairs) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// hasEnv is false for a zombie, whose environment reads as empty.
func hasEnv(pid int, pairs []string) bool {
	raw, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	env := "\x00" + string(raw)
	for _, pair := range pairs {
		if !strings.Contains(env, "\x00"+pair+"\x00") {
			return false
		}
	}
	return err == nil
}

// HasOpen reports whether the process has the file at path open.
func (p *Process) HasOpen(path string) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID())) // the pattern is well formed
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		target, _ := os.Readlink(descriptor) // it may have been closed since
		return target == path
	})
}

// OwnPID returns the pid that a process has in its own namespace.
func OwnPID(t testing.TB, pid int) string {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	Must(t, err)
	_, line, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ = strings.Cut(line, "\n")
	return line[strings.LastIndexByte(line, '\t')+1:]
}
