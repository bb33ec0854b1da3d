package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

func sandboxed(t *testing.T) *Runtime {
	r := open(t, options(t, false))
	if !r.caps.Sandboxed {
		t.Skip("needs namespaces: ", r.caps.Notes)
	}
	return r
}

func want(t *testing.T, got string, lines ...string) {
	t.Helper()
	if want := strings.Join(lines, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func write(path, text string, mode os.FileMode) {
	check(os.MkdirAll(path[:strings.LastIndex(path, "/")], 0o755))
	check(errors.Join(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)))
}

func TestNoHostReachesTheNodesKeysOrAnotherHostsData(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		store := t.TempDir()
		opts.Secrets = func() []string { return []string{store} }
		r := open(t, opts)
		if !r.caps.Sandboxed && !r.caps.Landlock {
			if notes := strings.Join(r.caps.Notes, " "); !strings.Contains(notes, "the node's keys") {
				t.Errorf("notes: %s", notes)
			}
			return
		}
		s, key := spec(r, 1), opts.Dir+"/key"
		write(key, "secret\n", 0o644)
		write(store+"/object", "secret\n", 0o644)
		write(s.Dir.Data()+"/sub/f", "mine\n", 0o600)
		check(os.Symlink(key, s.Dir.Data()+"/link"))
		other := must(r.NewTree(spec(r, 2)))
		p, out := shell(t, other, "echo secret >$DATA/f; "+sayPid+"; exec sleep 300")
		readPids(out, 1)
		want(t, output(t, must(r.NewTree(s)), fmt.Sprintf(`cat $DATA/sub/f $DATA/link %s/object %s/f /proc/%d/root%s/f /proc/1/root%s
			touch new || echo read-only; mv $DATA/sub/f $DATA/f && echo moved
			grep -c 'NoNewPrivs:.1' /proc/self/status; echo ok >/dev/stdout`, store, other.spec.Dir.Data(), p.PID(), other.paths.Data, key)),
			"mine", "read-only", "moved", "1", "ok")
		if int(must(os.Stat(key)).Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || strings.Contains(string(must(os.ReadFile("/proc/self/mountinfo"))), opts.Dir) {
			t.Error("a chown or a mount escaped")
		}
	})
}

func TestAHostHasItsOwnTemporaryFoldersProcessesAndUser(t *testing.T) {
	r := sandboxed(t)
	other := must(r.NewTree(spec(r, 2)))
	_, out := shell(t, other, "touch /tmp/theirs /var/tmp/theirs /dev/shm/theirs && "+sayPid+"; exec sleep 31337")
	readPids(out, 1)
	s := spec(r, 1)
	s.Config.Limits.OpenFiles = 777
	tree := must(r.NewTree(s))
	uid, _ := tree.user()
	want(t, output(t, tree, `ls /tmp/theirs /var/tmp/theirs /dev/shm/theirs; cat /proc/*/cmdline | grep -ac '3133[7]'
		touch /tmp/a /var/tmp/a /dev/shm/a && echo writable; id -u; getent passwd $(id -u) | cut -d: -f6; id -gn >/dev/null && echo group
		ulimit -n; cat /proc/self/oom_score_adj; grep CapEff /proc/self/status; touch /run/lock/a || echo read-only`),
		"0", "writable", fmt.Sprint(uid), tree.paths.Home, "group", "777", "500", "CapEff:\t0000000000000000", "read-only")
	must(tree.Stop(bounded(t), 0))
	want(t, output(t, must(r.NewTree(spec(r, 1))), `ls /tmp/a /var/tmp/a /dev/shm/a; echo emptied`), "emptied")
}

func TestAnAppDoesNotGetThePidOfItsLastWake(t *testing.T) {
	r, seen := sandboxed(t), map[string]bool{}
	for range 5 {
		tree := must(r.NewTree(spec(r, 1)))
		seen[output(t, tree, "echo $$")] = true
		must(tree.Stop(bounded(t), 0))
	}
	if len(seen) != 5 {
		t.Errorf("five wakes had the pids %v", seen)
	}
}

func TestTheProcessLimitHolds(t *testing.T) {
	r := sandboxed(t)
	s := spec(r, 99)
	s.Config.Limits.Processes = 10
	tree := must(r.NewTree(s))
	p, _ := shell(t, tree, `for i in $(seq 30); do sleep 300 & done; exec sleep 300`)
	eventually(t, "the shell gives up", func() bool { return alive(must(readProcs([]int{p.pid}))...) == 0 })
	if pids := must(tree.PIDs()); len(pids) < 5 || len(pids) > 10 {
		t.Errorf("%d processes", len(pids))
	}
}

func TestSavedAndScratchFoldersStartWithTheirContent(t *testing.T) {
	r := sandboxed(t)
	build := r.opts.Dir + "/build"
	write(build+"/uploads/logo", "v1\n", 0o444)
	write(build+"/cache/warm", "warm\n", 0o444)
	write(build+"/code", "code\n", 0o444)
	run := func(paths, scratch []string, script string) string {
		s := spec(r, 1)
		s.Build, s.Config.Data.Paths, s.Config.Data.Scratch = build, paths, scratch
		tree := must(r.NewTree(s))
		defer func() { must(tree.Stop(bounded(t), 0)) }()
		return output(t, tree, script)
	}
	// Only the first and the last of these exist.
	paths := []string{"uploads", "new/deep", "/torpor-test/data", "/var/lib/torpor-test", "/etc/skel"}
	scratch := []string{"cache", "uploads/tmp", "/var/log"}
	const everywhere = `uploads new/deep /torpor-test/data /var/lib/torpor-test /etc/skel cache uploads/tmp /var/log`
	want(t, run(paths, scratch, `cat code uploads/logo cache/warm; rm uploads/logo cache/warm; find /var/log -type f
		for d in `+everywhere+`; do echo $d >$d/f; done; touch x || touch new/x || touch /x || touch /var/lib/x || echo read-only`),
		"code", "v1", "warm", "read-only")
	want(t, run(paths, scratch, `cat uploads/logo cache/warm; for d in `+everywhere+`; do cat $d/f; done`),
		"warm", "uploads", "new/deep", "/torpor-test/data", "/var/lib/torpor-test", "/etc/skel")
	if _, err := os.Stat("/torpor-test"); err == nil {
		t.Error("the machine has the host's folder")
	}

	// A wider folder takes in the narrower one, and gets the rest of its content.
	write(build+"/new/other", "other\n", 0o444)
	write(build+"/new/deep/late", "late\n", 0o444)
	want(t, run([]string{"new"}, nil, `cat new/other new/deep/f new/deep/late`), "other", "new/deep")
}

func TestAPlaceThatCannotBeSavedIsRefusedByName(t *testing.T) {
	r := sandboxed(t)
	for place, why := range map[string]string{"app": "it is a file", r.opts.Dir + "/host2": "the node's own", "/run/torpor/../torpor": "/run/torpor"} {
		s := spec(r, 1)
		s.Config.Data.Paths = []string{place}
		if _, err := r.NewTree(s); fault.CodeOf(err) != fault.InvalidConfig || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: got %v, want %q", place, err, why)
		}
	}
	// The app has left a symlink where a later build wants a folder of its own.
	s := spec(r, 1)
	s.Config.Data.Paths = []string{"a"}
	tree := must(r.NewTree(s))
	output(t, tree, "ln -s "+r.opts.Dir+" a/b")
	must(tree.Stop(bounded(t), 0))
	for _, place := range []string{"a/b", "a/b/host2"} {
		s.Config.Data.Paths = []string{place}
		if _, err := r.NewTree(s); err == nil || !strings.Contains(err.Error(), "other than a folder") {
			t.Errorf("%s: got %v", place, err)
		}
	}
}

func TestTheMachinesPrivateFilesAreNotCopiedForAHost(t *testing.T) {
	r := sandboxed(t)
	s := spec(r, 1)
	s.Config.Data.Paths = []string{"/etc"}
	want(t, output(t, must(r.NewTree(s)), `ls /etc/group /etc/shadow; id -un >/dev/null && echo named`), "/etc/group", "named")
}

func TestANewFolderInAPrivateOneDoesNotOpenIt(t *testing.T) {
	r := sandboxed(t)
	if !r.caps.Isolated {
		t.Skip("needs root: an unprivileged node's hosts have its own user")
	}
	private := must(os.MkdirTemp("/var/cache", "torpor-test-"))
	defer func() { check(os.RemoveAll(private)) }()
	write(private+"/readable", "secret\n", 0o644)
	s := spec(r, 1)
	s.Config.Data.Scratch = []string{private + "/new"}
	want(t, output(t, must(r.NewTree(s)), "cat "+private+"/readable; ls "+private), "new")
}

func TestAFolderAroundTheNodesOwnIsRefusedAlsoIfThatIsTemporary(t *testing.T) {
	opts := options(t, false)
	opts.Dir = must(os.MkdirTemp("/var/tmp", "torpor-test-"))
	t.Cleanup(func() { check(os.RemoveAll(opts.Dir)) })
	r := open(t, opts)
	s := spec(r, 1)
	s.Config.Data.Paths = []string{"/var"}
	if _, err := r.NewTree(s); err == nil {
		t.Error("the node's folder was copied for a host")
	}
}

func TestAFolderBehindASymlinkKeepsItsDataWhenTheOneAroundItIsSavedToo(t *testing.T) {
	r := sandboxed(t)
	s := spec(r, 1)
	s.Build, s.Config.Data.Paths = r.opts.Dir+"/build", []string{"uploads"}
	check(errors.Join(os.Mkdir(s.Build, 0o755), os.Symlink("/srv/torpor-test/uploads", s.Build+"/uploads")))
	tree := must(r.NewTree(s))
	output(t, tree, "echo kept >uploads/f")
	must(tree.Stop(bounded(t), 0))
	s.Config.Data.Paths = []string{"/srv/torpor-test", "uploads"}
	want(t, output(t, must(r.NewTree(s)), "cat uploads/f"), "kept")
}

func TestAStopSignalsTheMainProcessFirst(t *testing.T) {
	eachMode(t, func(t *testing.T, opts Options) {
		r := open(t, opts)
		for script, grace := range map[string]time.Duration{
			// The parent has its child save, and the bystander hears only after that.
			`trap 'kill -USR1 $child; wait $child; echo parent; exit' QUIT`: time.Hour,
			// A parent that does not stop keeps nobody from hearing in time.
			`trap 'kill -USR1 $child; wait $child; echo parent' QUIT; trap exit USR2`: 4 * time.Second,
		} {
			if grace < time.Hour && opts.NoCgroups {
				continue // it takes seconds, and is the same in every mode
			}
			s := spec(r, 1)
			s.Config.StopSignal = "SIGQUIT"
			tree := must(r.NewTree(s))
			out, in, err := os.Pipe()
			check(err)
			must(tree.Start(Command{Main: true, Stdout: in, Env: []string{"PATH=" + defaultPath}, Args: []string{"sh", "-c", `
				sh -c 'trap "sleep 0.1; echo saved; exit" USR1; echo; while :; do sleep 0.02; done' & child=$!
				sh -c 'trap "echo bystander; kill -USR2 $PPID; exit" TERM; echo; while :; do sleep 0.02; done' &
				` + script + `; echo; while :; do sleep 0.02; done`}}))
			check(in.Close())
			must(io.ReadFull(out, make([]byte, 3)))
			must(tree.Stop(bounded(t), grace))
			want(t, string(must(io.ReadAll(out))), "saved", "parent", "bystander", "")
			check(out.Close())
		}
	})
}

func TestTreesLeaveNoDescriptorOrProcess(t *testing.T) {
	count := func() string {
		children := 0
		for _, p := range must(listProcs()) {
			if p.parent == os.Getpid() {
				children++
			}
		}
		return fmt.Sprint(len(must(numbersIn("/proc/self/fd"))), children)
	}
	cycle := func() {
		r := must(Open(options(t, false)))
		for range 5 {
			s := spec(r, 1)
			s.Config.Network.LocalPorts = []int{5432}
			tree := must(r.NewTree(s))
			must(tree.Listen("inherit"))
			must(tree.Start(Command{Args: []string{"sleep", "300"}}))
			must(tree.Stop(bounded(t), 0))
		}
		check(r.Close())
	}
	cycle()
	before := count()
	cycle()
	want(t, count(), before)
}
