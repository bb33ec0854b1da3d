package process

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/machine/hostdir"
	"torpor/internal/machine/places"
	"torpor/internal/machine/wait"
)

const timeout = 30 * time.Second

// buildDir contains a copy of the test binary, as "app", that any user can run.
var buildDir string

func TestMain(m *testing.M) {
	Main()
	switch os.Getenv("ROLE") {
	case "server":
		serve()
	case "daemon":
		daemon()
	}
	buildDir = must(os.MkdirTemp("", "build"))
	check(os.Chmod(buildDir, 0o755))
	check(os.WriteFile(buildDir+"/app", must(os.ReadFile("/proc/self/exe")), 0o755))
	code := m.Run()
	check(os.RemoveAll(buildDir))
	os.Exit(code)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func serve() {
	var l net.Listener
	if os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid()) && os.Getenv("LISTEN_FDS") == "1" {
		l = must(net.FileListener(os.NewFile(3, "listener")))
	} else {
		l = must(net.Listen(os.Args[1], os.Args[2]))
	}
	for {
		conn := must(l.Accept())
		_, _ = io.WriteString(conn, "hello")
		_ = conn.Close()
	}
}

// stubborn prints the pids of a shell and of a double-forked child in a
// session of its own. Both ignore SIGTERM.
const stubborn = `trap '' TERM; (setsid sh -c '` + sayPid + `; exec sleep 300' &); ` + sayPid + `; exec env -i sleep 300`

// sayPid prints what readPids reads.
const sayPid = `echo $$ $(readlink /proc/self/ns/pid)`

func daemon() {
	dir := os.Args[1]
	r := must(Open(Options{Dir: dir, NodeID: os.Args[2], NoCgroups: os.Args[3] == "true", NoNamespaces: os.Args[5] == "true"}))
	tree := must(r.NewTree(specNamed(r, "old", 1, os.Args[4])))
	must(tree.Start(Command{Args: []string{"sh", "-c", stubborn}, Stdout: os.Stdout}))
	fmt.Println(os.Getpid(), must(os.Readlink("/proc/self/ns/pid")))
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func options(t testing.TB, noCgroups bool) Options {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	check(os.Mkdir(dir, 0o700))
	return Options{Dir: dir, NodeID: strings.ToLower(rand.Text()), NoCgroups: noCgroups}
}

func open(t testing.TB, opts Options) *Runtime {
	r := must(Open(opts))
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(r.cgroups.path); err == nil {
			t.Error("Close left the cgroup")
		}
	})
	return r
}

func eachMode(t *testing.T, test func(*testing.T, Options)) {
	t.Run("default", func(t *testing.T) { test(t, options(t, false)) })
	t.Run("no cgroups", func(t *testing.T) { test(t, options(t, true)) })
	t.Run("neither cgroups nor namespaces", func(t *testing.T) {
		opts := options(t, true)
		opts.NoNamespaces = true
		test(t, opts)
	})
}

func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	t.Cleanup(cancel)
	return ctx
}

func shell(t *testing.T, tree *Tree, script string) (*Process, *bufio.Reader) {
	out, in, err := os.Pipe()
	check(errors.Join(err, in.Chmod(0o622), out.SetReadDeadline(time.Now().Add(timeout))))
	t.Cleanup(func() { _ = out.Close() })
	paths := tree.Paths()
	p := must(tree.Start(Command{Args: []string{"sh", "-c", script}, Stdout: in, Env: []string{
		"PATH=" + defaultPath, "DATA=" + paths.Data, "TMP=" + paths.Tmp, "BUSY=" + paths.Busy, "SOCKET=" + paths.Socket,
	}}))
	check(in.Close())
	return p, bufio.NewReader(out)
}

func output(t *testing.T, tree *Tree, script string) string {
	_, out := shell(t, tree, script)
	return strings.TrimSpace(string(must(io.ReadAll(out))))
}

func alive(procs ...proc) (n int) {
	for _, p := range procs {
		if now, err := readProc(p.pid); err == nil && now.identity == p.identity && !now.dead() {
			n++
		}
	}
	return n
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for ctx := bounded(t); !ok(); {
		if wait.Sleep(ctx, time.Millisecond) != nil {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func TestEverythingWorksForAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this run is already that of an ordinary user")
	}
	cmd := exec.Command(buildDir + "/app")
	if deadline, limited := t.Deadline(); limited {
		// The same tests run here again, so they get half of the time. One that hangs then shows its own stacks.
		cmd.Args = append(cmd.Args, "-test.timeout="+(time.Until(deadline)/2).String())
	}
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + defaultPath, "GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if r := open(t, options(t, false)); r.caps.Cgroups {
		delegated := must(makeCgroup(r.cgroups.path + "/delegated"))
		defer func() { check(errors.Join(delegated.kill(bounded(t)), delegated.release())) }()
		for _, name := range []string{"", "/cgroup.procs", "/cgroup.subtree_control"} {
			check(os.Chown(delegated.path+name, 65534, 65534))
		}
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, delegated.fd
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func BenchmarkBareStart(b *testing.B) {
	for b.Loop() {
		cmd := exec.Command("/bin/true")
		check(cmd.Start())
		b.StopTimer()
		check(cmd.Wait())
		b.StartTimer()
	}
}

func BenchmarkNewTreeListenStartDial(b *testing.B) {
	r := open(b, options(b, false))
	s := spec(r, 1)
	for b.Loop() {
		tree := must(r.NewTree(s))
		e := must(tree.Listen("tcp"))
		p := must(tree.Start(Command{Args: []string{"/bin/true"}}))
		if _, err := e.Dial(b.Context()); !errors.Is(err, syscall.ECONNREFUSED) {
			b.Fatal(err)
		}
		b.StopTimer()
		<-p.Done()
		must(tree.Stop(b.Context(), time.Second))
		b.StartTimer()
	}
}

func spec(r *Runtime, serial uint64) Spec {
	return specNamed(r, strings.ToLower(rand.Text()), serial, buildDir)
}

func specNamed(r *Runtime, id string, serial uint64, build string) Spec {
	dir := hostdir.In(r.opts.Dir, fmt.Sprint("host", serial))
	check(os.MkdirAll(dir.Data(), 0o755))
	return Spec{ID: id, Serial: serial, Host: places.Host{Name: "a.localhost", Note: func(string) {}, Dir: dir, Build: build, Scratch: dir.Scratch()}, Refused: func(netip.AddrPort, string) {}}
}

// readPids reads n pids as a tree's processes know them, and returns those processes as the machine does.
func readPids(out *bufio.Reader, n int) (procs []proc) {
	for range n {
		inner, namespace, _ := strings.Cut(strings.TrimSpace(must(out.ReadString('\n'))), " ")
		for _, p := range must(listProcs()) {
			status, _ := os.ReadFile(procPath(p.pid, "status"))
			link, _ := os.Readlink(procPath(p.pid, "ns/pid"))
			if link == namespace && regexp.MustCompile(`(?m)^NSpid:.*\t`+inner+`$`).Match(status) {
				procs = append(procs, p)
			}
		}
	}
	if len(procs) != n {
		panic(fmt.Sprintf("found %v, want %d processes", procs, n))
	}
	return procs
}
