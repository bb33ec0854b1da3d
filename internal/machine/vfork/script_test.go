package vfork

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var sharing = Process{Flags: unix.CLONE_FILES}

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func wantNoChild(t *testing.T) {
	t.Helper()
	if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a child is left: %d, %v", pid, err)
	}
}

func TestOnlyKeptDescriptorsOutliveAScript(t *testing.T) {
	before := descriptors(t)
	s := New(sharing)
	s.OpenPath("open", "/dev/null", unix.O_RDONLY)
	s.Close(s.OpenPath("open", "/dev/null", unix.O_RDONLY))
	missing := s.Keep(s.OpenPath("", "/no/such", unix.O_RDONLY))
	kept := s.Keep(s.OpenPath("open", "/dev/zero", unix.O_RDONLY))
	if err := s.Run(); err != nil {
		t.Fatal(err)
	}
	if n, err := unix.Read(kept.FD(), make([]byte, 3)); n != 3 || missing.FD() != -1 || descriptors(t) != before+1 {
		t.Errorf("read %d, %v; the missing file is %d; %d descriptors became %d", n, err, missing.FD(), before, descriptors(t))
	}
	_ = unix.Close(kept.FD())
	wantNoChild(t)
}

func TestTheFirstFailureEndsAScriptAndLeavesNothing(t *testing.T) {
	before, never := descriptors(t), t.TempDir()+"/never"
	s := New(sharing)
	s.Keep(s.OpenPath("open", "/dev/null", unix.O_RDONLY))
	s.Fork(Process{})
	s.Call("enter the folder", unix.SYS_CHDIR, Text("/no/such"))
	s.Call("make the folder", unix.SYS_MKDIRAT, Here, Text(never), Int(0o700))
	_, err := s.Start(Program{Path: "/bin/true", Args: []string{"true"}})
	if !errors.Is(err, unix.ENOENT) || !strings.Contains(err.Error(), "could not enter the folder") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(never); err == nil || descriptors(t) != before {
		t.Errorf("the next step gave %v, and %d descriptors became %d", err, before, descriptors(t))
	}
	_, err = New(Process{}).Start(Program{Path: "/no/such", Args: []string{"none"}})
	if failed, ok := errors.AsType[ExecError](err); !ok || failed.Errno != unix.ENOENT {
		t.Errorf("got %v", err)
	}
	wantNoChild(t)
}

func TestProgramsStartWithNoSignalBlockedWhileTheCollectorRuns(t *testing.T) {
	var starters sync.WaitGroup
	for range 4 {
		starters.Go(func() {
			for range 10 {
				out, in, err := os.Pipe()
				if err != nil {
					t.Error(err)
					return
				}
				s := New(sharing)
				s.Fork(Process{})
				s.Call("give it the pipe", unix.SYS_DUP3, Int(int(in.Fd())), Int(1))
				go runtime.GC()
				child, err := s.Start(Program{Path: "/bin/cat", Args: []string{"cat", "/proc/self/status"}})
				_ = in.Close()
				if err != nil {
					t.Error(err)
					return
				}
				text, _ := io.ReadAll(out)
				var status unix.WaitStatus
				_, err = unix.Wait4(child.PID, &status, 0, nil)
				if err != nil || status != 0 || !strings.Contains(string(text), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000") {
					t.Errorf("%v, status %d:\n%s", err, status, text)
				}
				_, _ = out.Close(), unix.Close(child.PidFD)
			}
		})
	}
	starters.Wait()
	wantNoChild(t)
}

func TestInsistRepeatsACallUntilItSucceedsAndThenGoesOn(t *testing.T) {
	dir := t.TempDir()
	insist := func(on string) error {
		s := New(sharing)
		s.Call("begin", unix.SYS_MKDIRAT, Here, Text(dir+"/begun-"+on), Int(0o700))
		s.Insist("find "+on, unix.SYS_FACCESSAT, Here, Text(dir+"/"+on), Int(unix.F_OK))
		s.Call("end", unix.SYS_MKDIRAT, Here, Text(dir+"/ended-"+on), Int(0o700))
		return s.Run()
	}
	var maker sync.WaitGroup
	maker.Go(func() {
		for unix.Access(dir+"/begun-late", unix.F_OK) != nil {
			time.Sleep(time.Millisecond)
		}
		_ = os.Mkdir(dir+"/late", 0o700) // a failure shows as that of the script
	})
	if err := errors.Join(insist("late"), unix.Access(dir+"/ended-late", unix.F_OK)); err != nil {
		t.Error(err)
	}
	maker.Wait()
	if err := insist("never"); !errors.Is(err, unix.ENOENT) || !strings.Contains(err.Error(), "find never") {
		t.Errorf("got %v", err)
	}
}
