package rig

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Nginx runs nginx with the given content for its http block, until it listens on address.
func Nginx(t testing.TB, address, http string) *Process {
	dir := Dir(t)
	config := "daemon off;\nworker_processes auto;\npid DIR/pid;\nerror_log stderr;\nevents { worker_connections 4096; }\nhttp {\naccess_log off;\n"
	if os.Geteuid() == 0 {
		// Its default user has no group of that name on Debian.
		config = "user root;\n" + config
	}
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path DIR/" + kind + ";\n"
	}
	config = strings.ReplaceAll(config, "DIR", dir) + http + "\n}\n"
	return runProxy(t, dir, config, address, Tool(t, "proxies/sbin/nginx"), "-e", "stderr", "-p", dir, "-c")
}

// Caddy runs Caddy with the given sites and with no certificate authority, until it listens on address.
func Caddy(t testing.TB, address, sites string) *Process {
	config := "{\nadmin off\nauto_https off\npersist_config off\ndefault_bind 127.0.0.1\n}\n" + sites
	return runProxy(t, Dir(t), config, address, Tool(t, "proxies/bin/caddy"), "run", "--adapter", "caddyfile", "--config")
}

func runProxy(t testing.TB, dir, config, address, program string, args ...string) *Process {
	t.Helper()
	file := filepath.Join(dir, "config")
	Must(t, os.WriteFile(file, []byte(config), 0o644))
	cmd := exec.Command(program, append(args, file)...)
	cmd.Env = []string{"HOME=" + dir}
	p := Spawn(t, cmd)
	// A kill would leave nginx's workers behind.
	t.Cleanup(func() {
		if p.Running() {
			p.Signal(syscall.SIGTERM)
			p.Wait()
		}
	})
	AwaitListener(t, p, address)
	return p
}

// AwaitListener waits until a process accepts connections on address.
func AwaitListener(t testing.TB, p *Process, address string) {
	t.Helper()
	Await(t, p.cmd.Path+" to listen", func() bool {
		if !p.Running() {
			t.Fatalf("%s has exited: %s", p.cmd.Path, p.Stderr.String())
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}
