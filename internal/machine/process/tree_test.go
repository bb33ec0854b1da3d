package process

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

func TestStopKillsASetsidChildThatIgnoresSIGTERMAndSparesNeighbours(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		t.Log(r.Capabilities())
		tree := must(r.NewTree(spec(r, 1)))
		p, out := shell(t, tree, stubborn)
		_, otherOut := shell(t, must(r.NewTree(spec(r, 2))), stubborn)
		ours, theirs := readPids(out, 2), readPids(otherOut, 2)
		proof := must(tree.Stop(bounded(t), 20*time.Millisecond))
		if alive(ours...) != 0 || alive(theirs...) != 2 || p.Exit().String() != "signal SIGKILL" {
			t.Errorf("%d of ours and %d of theirs live; exit %v", alive(ours...), alive(theirs...), p.Exit())
		}
		if (proof == CgroupEmpty) != r.caps.Cgroups || must(r.ProveGone(bounded(t), tree.spec.ID)) != proof {
			t.Errorf("proof %s with %+v", proof, r.caps)
		}
		if opts.NoCgroups {
			eventually(t, "the orphan is reaped", func() bool {
				_, first := readProc(ours[0].pid)
				_, second := readProc(ours[1].pid)
				return first != nil && second != nil
			})
		}
	})
}

func TestStopRacingStartsLeavesNothing(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		tree := must(r.NewTree(spec(r, 1)))
		var started []*Process
		var stops sync.WaitGroup
		for {
			p, err := tree.Start(Command{Args: []string{"sleep", "300"}})
			if errors.Is(err, ErrStopped) {
				break
			}
			started = append(started, must(p, err))
			if len(started) <= 2 {
				stops.Go(func() { must(tree.Stop(bounded(t), time.Hour)) })
			}
		}
		stops.Wait()
		for _, p := range started {
			if p.Exit().Signal != syscall.SIGTERM {
				t.Errorf("pid %d: %v", p.PID(), p.Exit())
			}
		}
	})
}

func TestFreezesAreCountedAndStopThaws(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		tree := must(r.NewTree(spec(r, 1)))
		p, _ := shell(t, tree, `trap 'exit 7' TERM; while :; do echo >>$DATA/n; done`)
		size := func() int { text, _ := os.ReadFile(tree.spec.Dir.Data() + "/n"); return len(text) }
		eventually(t, "the app writes", func() bool { return size() > 0 })
		check(errors.Join(tree.Freeze(bounded(t)), tree.Freeze(bounded(t))))
		frozen := size()
		check(tree.Thaw())
		// A running app would write during a neighbour's whole wake.
		output(t, must(r.NewTree(spec(r, 2))), "ls -R /etc")
		if _, err := tree.Start(Command{Args: []string{"true"}}); !errors.Is(err, ErrFrozen) || size() != frozen {
			t.Errorf("while frozen: start gave %v, and the size went from %d to %d", err, frozen, size())
		}
		check(tree.Thaw())
		eventually(t, "the app writes again", func() bool { return size() > frozen })
		check(tree.Freeze(bounded(t)))
		must(tree.Stop(bounded(t), time.Hour))
		if p.Exit().String() != "status 7" {
			t.Errorf("exit: %v", p.Exit())
		}
	})
}

// unkillable stands in for a process stuck in the kernel.
type unkillable struct{ container }

func (unkillable) kill(context.Context) error { return context.DeadlineExceeded }

func TestAnUnprovenStopCanBeRepeated(t *testing.T) {
	r := open(t, options(t, false))
	tree := must(r.NewTree(spec(r, 1)))
	_, out := shell(t, tree, stubborn)
	procs, original := readPids(out, 2), tree.container
	tree.container = unkillable{original}
	if _, err := r.ProveGone(bounded(t), tree.spec.ID); fault.CodeOf(err) != fault.StopUnproven {
		t.Errorf("got %v", err)
	}
	tree.container = original
	must(r.ProveGone(bounded(t), tree.spec.ID))
	if alive(procs...) != 0 {
		t.Error("the proof came with processes alive")
	}
}

func TestNoAppOutlivesAKilledDaemon(t *testing.T) {
	for _, guardianWorks := range []bool{true, false} {
		t.Run(fmt.Sprint("guardian works ", guardianWorks), func(t *testing.T) {
			eachMode(t, func(t *testing.T, opts Options) {
				cmd := exec.Command(buildDir+"/app", opts.Dir, opts.NodeID, fmt.Sprint(opts.NoCgroups), buildDir, fmt.Sprint(opts.NoNamespaces))
				cmd.Env, cmd.Stderr = []string{"ROLE=daemon"}, os.Stderr
				must(cmd.StdinPipe())
				out := bufio.NewReader(must(cmd.StdoutPipe()))
				check(cmd.Start())
				procs := readPids(out, 3)
				var guardians []proc
				for _, p := range must(listProcs()) {
					if p.variable(guardianVar) == opts.NodeID {
						guardians = append(guardians, p)
					}
				}
				if len(guardians) != 1 {
					t.Errorf("guardians: %v", guardians)
				} else if !guardianWorks {
					check(guardians[0].signal(syscall.SIGSTOP))
					eventually(t, "the guardian stalls", guardians[0].stopped)
				}
				check(cmd.Process.Kill())
				_ = cmd.Wait()
				if guardianWorks {
					eventually(t, "the guardian has killed the tree", func() bool { return alive(procs...) == 0 })
				}
				r := open(t, opts)
				if n := alive(append(procs, guardians...)...); n != 0 {
					t.Errorf("%d processes of the old daemon live after Open", n)
				}
				if proof := must(r.ProveGone(bounded(t), "old")); (proof == CgroupEmpty) != r.caps.Cgroups {
					t.Errorf("proof %s", proof)
				}
			})
		})
	}
}

func TestStrangersKeepTheirLivesAndExitStatuses(t *testing.T) {
	opts := options(t, true)
	cmd := exec.Command("sh", "-c", "read x; exit 3")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin := must(cmd.StdinPipe())
	check(cmd.Start())
	stranger := must(readProc(cmd.Process.Pid))
	saved := recordsIn(opts.Dir, must(BootID()))
	check(os.MkdirAll(saved.dir, 0o700))
	check(saved.add("old", identity{pid: stranger.pid, started: stranger.started - 1}))
	open(t, opts)
	check(stdin.Close())
	check(stranger.awaitExit(bounded(t)))
	reapOrphans()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 3 {
		t.Errorf("got %v", err)
	}
}

func TestBusyFollowsTheLockAndScratchIsReset(t *testing.T) {
	r := open(t, options(t, false))
	tree := must(r.NewTree(spec(r, 1)))
	p, out := shell(t, tree, `mkdir $TMP/d; ln -s $DATA $TMP/d/l; touch $DATA/f; chmod 500 $TMP/d; flock -s $BUSY sh -c '`+sayPid+`; sleep 300'`)
	readPids(out, 1)
	if !tree.Busy() {
		t.Error("not busy under a shared lock")
	}
	check(p.Kill())
	eventually(t, "the lock is gone", func() bool { return !tree.Busy() })
	output(t, tree, "rm $BUSY; ln -s "+r.opts.Dir+" $BUSY")
	locked := must(os.Open(r.opts.Dir))
	check(syscall.Flock(int(locked.Fd()), syscall.LOCK_EX))
	if tree.Busy() {
		t.Error("Busy followed a symlink")
	}
	check(locked.Close())
	must(tree.Stop(bounded(t), 0))
	if got := output(t, must(r.NewTree(spec(r, 1))), "ls -A $TMP; ls $DATA; test -f $BUSY && echo ok"); got != "f\nok" {
		t.Errorf("got %q", got)
	}
}

func TestAProgramThatCannotRunIsExplained(t *testing.T) {
	r := open(t, options(t, false))
	s := spec(r, 1)
	s.Build = t.TempDir()
	check(os.Chmod(s.Build, 0o755))
	foreign := must(os.ReadFile("/bin/true"))
	foreign[18], foreign[19] = 2, 0
	for name, text := range map[string]string{
		"crlf": "#!/usr/bin/env sh\r\n", "orphan": "#!/no/such\n", "text": "hello", "sparc": string(foreign), "bom": "\xef\xbb\xbf#!/bin/sh\n",
	} {
		check(os.WriteFile(s.Build+"/"+name, []byte(text), 0o755))
	}
	check(errors.Join(os.WriteFile(s.Build+"/plain", nil, 0o644), os.Mkdir(s.Build+"/shut", 0)))
	tree := must(r.NewTree(s))
	cases := map[string]string{
		"./none": "does not exist", "none": "not in PATH", "crlf": `write "./crlf"`, "./plain": "chmod +x", "./crlf": "carriage return",
		"./orphan": `interpreter "/no/such"`, "./text": "neither", "./sparc": "another architecture", "./bom": "byte-order mark", "./shut": "not a file",
	}
	if uid, _ := tree.user(); uid != 0 {
		cases["./shut/x"] = "cannot reach"
	}
	for _, inherit := range []*Endpoint{nil, must(tree.Listen("inherit"))} {
		for name, want := range cases {
			if _, err := tree.Start(Command{Args: []string{name}, Inherit: inherit}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", name, err, want)
			}
		}
	}
}
