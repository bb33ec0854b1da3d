package e2e

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/verify/rig"
)

func TestTheDemoServesTwoSeparateGuestBooksAndCleansUp(t *testing.T) {
	t.Parallel()
	home := rig.Dir(t)
	cmd := exec.Command(rig.Torpor(t), "demo", "--listen", "127.0.0.1:0", "--api", "127.0.0.1:0")
	cmd.Dir, cmd.Env = home, append(rig.Env(home), "TMPDIR="+home)
	demo := rig.Spawn(t, cmd)
	t.Cleanup(func() {
		if demo.Running() { // a killed demo could not remove its cgroups
			demo.Signal(syscall.SIGTERM)
			demo.Wait()
		}
		if t.Failed() {
			t.Log(demo.Stdout.String(), demo.Stderr.String())
		}
	})

	var sites [][]string // each a URL, its hostname and its port
	rig.Await(t, "two URLs", func() bool {
		rig.Equal(t, "the demo runs", demo.Running(), true)
		sites = regexp.MustCompile(`http://([a-z0-9-]+\.localhost):(\d+)\S*\s`).FindAllStringSubmatch(demo.Stdout.String(), 2)
		return len(sites) == 2
	})
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+sites[0][2])
	}}}
	visit := func(site []string, method, path, form string) string {
		req, err := http.NewRequest(method, "http://"+site[1]+":"+site[2]+path, strings.NewReader(form))
		rig.Must(t, err)
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		return rig.Fetch(client, req).Is(t, http.StatusOK).Body
	}
	signed := visit(sites[0], http.MethodPost, "/notes", "text=I+was+here")
	rig.Contains(t, signed, sites[0][1], "I was here")
	other := visit(sites[1], http.MethodGet, "/", "")
	rig.Contains(t, other, sites[1][1], "No notes yet")

	guide := regexp.MustCompile(`(?s)dashboard, at (http://\S+)/\n.*\n  cat (\S+)\n`).FindStringSubmatch(demo.Stdout.String())
	rig.Equal(t, "the guide names the dashboard and its token", guide != nil, true)
	token, err := os.ReadFile(guide[2])
	rig.Must(t, err)
	asVisitor := append(rig.Env(home), "TORPOR_API="+guide[1], "TORPOR_TOKEN="+string(token))
	rig.Contains(t, rig.Exec(asVisitor, rig.Torpor(t), "host", "list").Exits(t, 0).Stdout, sites[0][1])

	demo.Signal(syscall.SIGINT)
	rig.Equal(t, "the exit status", demo.Wait(), 0)
	for i, page := range []string{signed, other} {
		pid, err := strconv.Atoi(regexp.MustCompile(`Process (\d+)`).FindStringSubmatch(page)[1])
		rig.Must(t, err)
		if slices.Contains(rig.WithEnv(t, "TORPOR_HOST="+sites[i][1]), pid) {
			t.Errorf("process %d of %s outlived the demo", pid, sites[i][1])
		}
	}
}
