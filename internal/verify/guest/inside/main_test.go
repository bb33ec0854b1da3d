//go:build guest

// Package inside has the tests that run in the guest, against the packaged service with its default settings.
package inside

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"torpor/internal/machine/process"
	"torpor/internal/serve/wire"
	"torpor/internal/verify/guest"
	"torpor/internal/verify/rig"
)

const (
	// timeout bounds every wait. The emulator runs programs tens of times slower than the machine.
	timeout = 4 * time.Minute
	edge    = "http://127.0.0.1:8080"
	api     = "http://127.0.0.1:7070"
	data    = "/var/lib/torpor"
	mib     = 1 << 20
)

func TestMain(m *testing.M) {
	process.Main()
	flags, _ := os.ReadFile("/proc/cmdline")
	if !slices.Contains(strings.Fields(string(flags)), guest.BootFlag) {
		fmt.Println(`these tests would harm this machine; run "make test-guest"`)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", timeout, what)
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// run runs a program that must succeed.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	rig.Must(t, err)
	return strings.TrimSpace(string(text))
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	rig.Must(t, err)
	return n
}

var client = &http.Client{Timeout: timeout}

func send(method, url, body string, prepare func(*http.Request)) rig.Reply {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return rig.Reply{Err: err}
	}
	prepare(req)
	resp, err := client.Do(req)
	if err != nil {
		return rig.Reply{Err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	return rig.Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(answer), Err: err}
}

func ready() bool {
	return send(http.MethodGet, api+"/readyz", "", func(*http.Request) {}).Status == http.StatusOK
}

// unit returns one of systemd's properties of the service.
func unit(t *testing.T, property string) string {
	t.Helper()
	return run(t, "systemctl", "show", "torpor", "--value", "--property", property)
}

// nodeLog returns what the daemon has printed since systemd last started it.
func nodeLog(t *testing.T) string {
	t.Helper()
	return run(t, "journalctl", "--output=cat", "_SYSTEMD_INVOCATION_ID="+unit(t, "InvocationID"))
}

// awaitNode waits until the service is ready. If the test fails, it shows the end of the service's log.
func awaitNode(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(run(t, "journalctl", "--output=cat", "--lines=20", "--unit=torpor"))
		}
	})
	await(t, "the node to be ready", ready)
}

// host is a hostname on the guest's node.
type host string

// deploy gives a program of the payload an app of its own, with one host that is deleted after the test.
func deploy(t *testing.T, program, name string, config ...string) host {
	t.Helper()
	dir := t.TempDir()
	run(t, "cp", "/payload/"+program, dir+"/app")
	file := fmt.Sprintf("name = %q\nrun = [\"./app\"]\nidle = \"1h\"\n%s\n[rollout]\nsettle = \"1ms\"\n", name, strings.Join(config, "\n"))
	rig.Must(t, os.WriteFile(dir+"/torpor.toml", []byte(file), 0o644))
	h := host(name + ".localhost")
	run(t, "torpor", "deploy", dir, "--host", string(h))
	t.Cleanup(func() { h.delete(t) })
	return h
}

// plainHost returns a new host of shellapp with no [limits], which is deleted after the test.
func plainHost(t *testing.T, name string) host {
	t.Helper()
	if call(t, "/v1/apps/plain").Status == http.StatusNotFound {
		first := deploy(t, "shellapp", "plain")
		run(t, "torpor", "host", "sleep", string(first))
	}
	h := host(name + ".localhost")
	run(t, "torpor", "host", "create", string(h), "--app", "plain")
	t.Cleanup(func() { h.delete(t) })
	h.life(t)
	return h
}

func call(t *testing.T, path string) rig.Reply {
	t.Helper()
	token := read(t, data, "admin.token")
	return send(http.MethodGet, api+path, "", func(req *http.Request) { req.Header.Set("Authorization", "Bearer "+token) })
}

func (h host) delete(t *testing.T) {
	t.Helper()
	run(t, "torpor", "host", "delete", string(h), "--purge", "--yes")
}

func (h host) get(path string) rig.Reply {
	return send(http.MethodGet, edge+path, "", func(req *http.Request) { req.Host = string(h) })
}

func (h host) post(path, body string) rig.Reply {
	return send(http.MethodPost, edge+path, body, func(req *http.Request) { req.Host = string(h) })
}

// life wakes the host, and returns an id that differs for every start of its app.
func (h host) life(t *testing.T) string {
	t.Helper()
	return h.get("/").Is(t, http.StatusOK).Body
}

// shell has the app run a script that must succeed.
func (h host) shell(t *testing.T, script string) string {
	t.Helper()
	return strings.TrimSpace(h.post("/run", script).Is(t, http.StatusOK).Body)
}

func (h host) report(t *testing.T) wire.Host {
	t.Helper()
	return rig.Decode[wire.Host](t, call(t, "/v1/hosts/"+string(h)).Is(t, http.StatusOK).Body)
}

// awaitFailure returns the node's words on why the host's app was ended.
func (h host) awaitFailure(t *testing.T, reason string) string {
	t.Helper()
	var seen wire.Host
	await(t, fmt.Sprintf("%s to fail with %s", h, reason), func() bool {
		seen = h.report(t)
		return seen.LastFailure != nil
	})
	t.Logf("%s: %s", h, seen.LastFailure.Message)
	rig.Equal(t, "the reason", seen.LastFailure.Reason, reason)
	return seen.LastFailure.Message
}

// cgroup is a folder under /sys/fs/cgroup.
type cgroup string

func cgroupOf(t *testing.T, pid string) cgroup {
	t.Helper()
	return cgroup("/sys/fs/cgroup" + strings.TrimPrefix(read(t, "/proc", pid, "cgroup"), "0::"))
}

func (h host) cgroup(t *testing.T) cgroup {
	t.Helper()
	return cgroupOf(t, strconv.Itoa(h.report(t).PID))
}

func (c cgroup) exists() bool {
	_, err := os.Stat(string(c))
	return err == nil
}

func (c cgroup) read(t *testing.T, file string) string {
	t.Helper()
	return read(t, string(c), file)
}

// counter returns one line's number from a file such as cpu.stat.
func (c cgroup) counter(t *testing.T, file, name string) int {
	t.Helper()
	_, rest, _ := strings.Cut("\n"+c.read(t, file), "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return number(t, value)
}
