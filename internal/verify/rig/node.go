package rig

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Nobody is the uid of a node that root starts as Unprivileged.
const Nobody = 65534

// Options say how a node differs from the default one.
type Options struct {
	// Binary defaults to Torpor. OldRelease gives the released one.
	Binary string
	// Data is the node's folder. It defaults to a new one.
	Data string
	// Flags follow those that the rig gives "torpor serve".
	Flags []string
	// Env is added to the daemon's small environment.
	Env []string
	// Unprivileged runs the daemon as Nobody when the test runs as root.
	Unprivileged bool
	// Token is the API token of a node that has no admin.token of its own.
	Token string
	// NoCgroups asks for the process-group fallback.
	NoCgroups bool
}

// Node is one "torpor serve", through any number of restarts.
type Node struct {
	Name  string // set for a node of a Cluster
	Data  string // the --data folder
	Edge  string // host:port
	API   string // host:port
	Peers string // host:port of the cluster port
	Token string

	t      testing.TB
	opts   Options
	id     string
	home   string
	cgroup cgroup
	client *http.Client
	runs   []*Process
	// sharesMark is set if the node uses the mark of its cluster's first node. That
	// node is stopped last, and checks for leftover processes on behalf of all.
	sharesMark bool
}

// Start runs a new node and waits until it is ready. When the test ends, the
// node must shut down cleanly and leave no process or cgroup.
func Start(t testing.TB, opts Options) *Node {
	t.Helper()
	n := Prepare(t, opts)
	n.Restart()
	return n
}

// Prepare is Start without the first run.
func Prepare(t testing.TB, opts Options) *Node {
	t.Helper()
	if opts.Binary == "" {
		opts.Binary = Torpor(t)
	}
	opts.Unprivileged = opts.Unprivileged && os.Geteuid() == 0
	n := &Node{t: t, opts: opts, id: strings.ToLower(rand.Text()[:12]), home: Dir(t), client: newClient()}
	n.Data = cmp.Or(opts.Data, filepath.Join(n.home, "data"))
	n.Edge = freshLoopback() + ":0"
	n.API, n.Peers, n.Token = n.Edge, n.Edge, opts.Token
	Must(t, os.Mkdir(n.failpoints(), 0o755))
	if opts.Unprivileged {
		GiveToNode(t, n.home)
		GiveToNode(t, n.failpoints())
	}
	n.cgroup = newCgroup("verify-" + n.id)
	t.Cleanup(n.finish)
	return n
}

// Restart runs a stopped or killed node again, on the same folder and ports.
func (n *Node) Restart() {
	n.t.Helper()
	n.Launch()
	n.AwaitReady()
}

// RestartWith shuts the node down and starts another binary on the same folder
// and ports, as an upgrade does. The node's commands use that binary too.
func (n *Node) RestartWith(binary string) {
	n.t.Helper()
	n.Shutdown()
	n.opts.Binary = binary
	n.Restart()
}

// Launch is Restart without the wait. The flags are for this run alone.
func (n *Node) Launch(flags ...string) {
	n.t.Helper()
	args := slices.Concat([]string{"serve", "--data", n.Data, "--listen", n.Edge, "--api", n.API, "--cluster", n.Peers}, n.opts.Flags, flags)
	if n.opts.NoCgroups {
		args = append(args, "--no-cgroups")
	}
	cmd := exec.Command(n.opts.Binary, args...)
	cmd.Dir = n.home
	cmd.Env = append(Env(n.home), n.mark(), "TORPOR_FAILPOINTS="+n.failpoints())
	// Most tests also hold on a kernel that cannot keep hosts apart.
	cmd.Env = append(cmd.Env, "TORPOR_ALLOW_NO_ISOLATION=true")
	cmd.Env = append(cmd.Env, n.opts.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if n.opts.Unprivileged {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: Nobody, Gid: Nobody}
	}
	if n.cgroup != "" {
		dir, err := os.Open(string(n.cgroup))
		Must(n.t, err)
		defer func() { _ = dir.Close() }()
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
	}
	n.runs = append(n.runs, spawn(n.t, cmd))
}

// AwaitReady waits until the node's latest run is ready.
func (n *Node) AwaitReady() {
	n.t.Helper()
	Await(n.t, "the node to be ready", n.ready)
	token, err := os.ReadFile(filepath.Join(n.Data, "admin.token"))
	if n.Token == "" || !os.IsNotExist(err) {
		Must(n.t, err)
		n.Token = strings.TrimSpace(string(token))
	}
}

func (n *Node) ready() bool {
	if !n.Daemon().Running() {
		n.t.Fatalf("the node exited with status %d before it was ready", n.Daemon().Wait())
	}
	for line := range strings.Lines(n.Daemon().Stderr.String()) {
		var entry struct{ Msg, Listen, API, Cluster string }
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "ready" {
			n.Edge, n.API, n.Peers = cmp.Or(entry.Listen, n.Edge), entry.API, entry.Cluster
			return true
		}
	}
	return false
}

// Env is the whole environment of a torpor command, free of the user's own settings.
func Env(home string) []string {
	path := os.Getenv("PATH")
	if os.Geteuid() != 0 {
		path += ":" + visibleParent()
	}
	return []string{"PATH=" + path, "HOME=" + home, "GORACE=atexit_sleep_ms=0"}
}

// Daemon is the node's latest process.
func (n *Node) Daemon() *Process { return n.runs[len(n.runs)-1] }

// Kill is kill -9 of the daemon alone.
func (n *Node) Kill() {
	n.Daemon().Kill()
	n.client.CloseIdleConnections()
}

// Shutdown sends SIGTERM and expects exit status 0.
func (n *Node) Shutdown() {
	n.t.Helper()
	n.client.CloseIdleConnections()
	n.Daemon().Signal(syscall.SIGTERM)
	if code := n.Daemon().Wait(); code != 0 {
		n.t.Errorf("the node exited with status %d after SIGTERM", code)
	}
}

// Log is what the daemon has logged, in all its runs.
func (n *Node) Log() string {
	var log strings.Builder
	for _, run := range n.runs {
		log.WriteString(run.Stderr.String())
	}
	return log.String()
}

// CanUseCgroups reports whether this machine lets the node make cgroups.
func (n *Node) CanUseCgroups() bool { return n.cgroup != "" && !n.opts.Unprivileged }

// Cgroups lists the cgroups that the node has now.
func (n *Node) Cgroups() []string { return n.cgroup.children() }

// CloseIdleConnections ends the connections that the rig keeps open to the node.
func (n *Node) CloseIdleConnections() { n.client.CloseIdleConnections() }

// Processes lists a host's live processes, as the kernel sees them.
func (n *Node) Processes(host string) []int {
	n.t.Helper()
	return WithEnv(n.t, n.mark(), "TORPOR_HOST="+host)
}

const markName = "VERIFY_NODE"

// mark is in the environment of the daemon and of every app built for it.
func (n *Node) mark() string { return markName + "=" + n.id }
