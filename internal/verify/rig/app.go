package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// App describes a folder to deploy. Its program is ./app.
type App struct {
	// Name defaults to "app".
	Name string
	// Program defaults to TestApp.
	Program string
	Args    []string
	// Config is more of torpor.toml, from its third line on. Env has the lines of [env].
	Config, Env []string
}

// TestApp is the program in internal/verify/testapp.
func TestApp(t testing.TB) string {
	t.Helper()
	return Program(t, "./internal/verify/testapp")
}

// Folder writes app's folder, marked so that the node can find its processes.
func (n *Node) Folder(app App) string {
	n.t.Helper()
	if app.Program == "" {
		app.Program = TestApp(n.t)
	}
	dir := Dir(n.t)
	if program := filepath.Join(dir, "app"); os.Link(app.Program, program) != nil {
		copyProgram(n.t, app.Program, program)
	}
	run, err := json.Marshal(append([]string{"./app"}, app.Args...)) // also a TOML array
	Must(n.t, err)
	if !slices.ContainsFunc(app.Config, func(line string) bool { return strings.Contains(line, "rollout") }) {
		app.Config = slices.Concat(app.Config, []string{"[rollout]", `settle = "1ms"`})
	}
	config := fmt.Sprintf("name = %q\nrun = %s\n%s\n[env]\n%s = %q\n%s\n",
		cmp.Or(app.Name, "app"), run, strings.Join(app.Config, "\n"), markName, n.id, strings.Join(app.Env, "\n"))
	Must(n.t, os.WriteFile(filepath.Join(dir, "torpor.toml"), []byte(config), 0o644))
	return dir
}

func copyProgram(t testing.TB, from, to string) {
	t.Helper()
	program, err := os.ReadFile(from)
	Must(t, err)
	Must(t, WriteProgram(to, program))
}

// WriteProgram writes a file that may be run.
func WriteProgram(path string, content []byte) error {
	// A child forked while the file is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, 0o755)
}

// Deploy deploys app with one host, which it leaves awake, and creates the others.
func (n *Node) Deploy(app App, host string, others ...string) {
	n.t.Helper()
	n.Run("deploy", n.Folder(app), "--host", host)
	for _, other := range others {
		n.Run("host", "create", other, "--app", cmp.Or(app.Name, "app"))
	}
}

// HostDir is where the node keeps a host's data folder.
func (n *Node) HostDir(host string) string {
	n.t.Helper()
	return filepath.Join(n.Data, "hosts", n.Host(host).Incarnation, "data")
}

// Info is the test app's description of itself.
type Info struct {
	PID, UID int
	// Life is an id that differs for every start, even if a pid is used again.
	Life    string
	Version string
	Env     map[string]string
}

// Info asks the test app on host about itself, and so wakes it.
func (n *Node) Info(host string) Info {
	n.t.Helper()
	return Decode[Info](n.t, n.Get(host, "/").Is(n.t, http.StatusOK).Body)
}

// SetSwitch puts one of the test app's switch files in the .cache of a host's HOME.
// Elsewhere it would be saved, and come back if removed while the host sleeps.
func (n *Node) SetSwitch(host, name string) (off func()) {
	n.t.Helper()
	cache := filepath.Join(n.HostDir(host), "..", "home", ".cache")
	Must(n.t, os.MkdirAll(cache, 0o755))
	return n.place(filepath.Join(cache, name))
}

// Journal is what the test app has noted on a host, oldest first. Reading it wakes nothing.
func (n *Node) Journal(host string) []string {
	n.t.Helper()
	text, err := os.ReadFile(filepath.Join(n.HostDir(host), "journal"))
	if !os.IsNotExist(err) {
		Must(n.t, err)
	}
	return strings.Fields(string(text))
}

// Count is how often the test app has noted event on a host.
func (n *Node) Count(host, event string) int {
	n.t.Helper()
	count := 0
	for _, noted := range n.Journal(host) {
		if noted == event {
			count++
		}
	}
	return count
}

// Marked is a whole torpor.toml, which must have an [env] table, with the one
// variable added by which the node finds the app's processes.
func (n *Node) Marked(config string) string {
	n.t.Helper()
	Contains(n.t, config, "\n[env]\n")
	return strings.Replace(config, "\n[env]\n", fmt.Sprintf("\n[env]\n%s = %q\n", markName, n.id), 1)
}
