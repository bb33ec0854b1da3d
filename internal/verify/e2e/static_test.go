package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// siteFolder is the test app with a static file and pages, which name the version.
func siteFolder(t *testing.T, n *rig.Node, version string) string {
	dir := n.Folder(rig.App{Config: []string{
		`quiet_paths = ["/*.php", "/vendor/**"]`, `edge.deny = ["/rows", "/.git/**"]`, `static."/assets" = "public"`,
		`pages = {stopped = "stopped.html", failed = "failed.html"}`,
	}})
	rig.Must(t, os.Mkdir(filepath.Join(dir, "public"), 0o755))
	for name, content := range map[string]string{
		"public/a.txt": version, "public/cached.png": strings.Repeat("a", 9000), "public/large.png": strings.Repeat("a", 400_000),
		"stopped.html": "stopped " + version, "failed.html": "failed " + version,
	} {
		rig.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func browse(n *rig.Node, host string) rig.Reply {
	req := n.Request(http.MethodGet, host, "/", "")
	req.Header.Set("Accept", "text/html")
	return n.Do(req)
}

func lastWake(t *testing.T, n *rig.Node, host string) (wake wire.Event) {
	t.Helper()
	rig.Await(t, "the wake in the timeline", func() bool {
		events := rig.Decode[wire.Timeline](t, n.Call(http.MethodGet, "/v1/hosts/"+host+"/timeline", "").Is(t, http.StatusOK).Body).Events
		if len(events) > 0 {
			wake = events[0]
		}
		return wake.Kind == "wake"
	})
	return wake
}

func TestRequestsThatNeedNoAppWakeNothingThroughAnyEdge(t *testing.T) {
	t.Parallel()
	unknown := filepath.Join(rig.Dir(t), "unknown.html")
	rig.Must(t, os.WriteFile(unknown, []byte("nobody here"), 0o644))
	c := rig.Found(t, rig.Options{}, "holder", "control,worker,edge")
	n, edge := c.Node("holder"), c.Join("edge", "edge", "--unknown-host-page", unknown)
	n.Run("deploy", siteFolder(t, n, "one"), "--host", ada)
	rig.Equal(t, "the page of an unknown name", browse(edge, bob).Is(t, http.StatusNotFound).Body, "nobody here")
	// An edge that lags would take the requests below for ones that need the app.
	n.Run("host", "create", bob, "--app", "app")
	n.Run("host", "stop", bob)
	for _, via := range c.Nodes {
		rig.Await(t, "the app's page", func() bool { return browse(via, bob).Body == "stopped one" })
		via.Get(bob, "/assets/a.txt").Is(t, http.StatusServiceUnavailable)
	}

	for _, via := range c.Nodes {
		via.Get(ada, "/rows").Is(t, http.StatusNotFound)
		n.Run("host", "sleep", ada)
		starts := n.Count(ada, "start")
		rig.Equal(t, "the file", via.Get(ada, "/assets/a.txt").Is(t, http.StatusOK).Body, "one")
		for path, size := range map[string]int{"/assets/cached.png": 9000, "/assets/large.png": 400_000} {
			rig.Equal(t, path, len(via.Get(ada, path).Is(t, http.StatusOK).Body), size)
		}
		for _, path := range []string{"/rows", "/%72ows", "//rows", "/a/%2e%2e/rows/", "/.git/config"} {
			via.Get(ada, path).Is(t, http.StatusNotFound)
		}
		for _, path := range []string{"/wp-login.php", "/vendor/a/b"} {
			rig.Equal(t, path, via.Get(ada, path).Is(t, http.StatusOK).Body, "asleep\n")
		}
		rig.Equal(t, "starts", n.Count(ada, "start"), starts)

		rig.Contains(t, via.Get(ada, "/assets/missing").Is(t, http.StatusNotFound).Body, "404 page not found")
		rig.Contains(t, lastWake(t, n, ada).Text, "woken by GET /assets/missing")
		n.Run("host", "sleep", ada)
		via.Post(ada, "/a%0Ab/"+strings.Repeat("c", 1000)+"?token=secret", "").Is(t, http.StatusNotFound)
		wake := lastWake(t, n, ada)
		_, cause, _ := strings.Cut(wake.Text, "woken by ")
		rig.Equal(t, "the cause", cause, "POST /a%0Ab/"+strings.Repeat("c", 193)+"...")
		rig.Equal(t, "the wake has its duration", wake.Seconds > 0, true)
	}

	n.SetSwitch(ada, "fail-start")
	n.Run("host", "sleep", ada)
	for _, via := range c.Nodes {
		rig.Equal(t, "the page of a failed wake", browse(via, ada).Is(t, http.StatusServiceUnavailable).Body, "failed one")
		via.Get(ada, "/assets/a.txt").Is(t, http.StatusOK)
	}
}

func TestStaticFilesAreOfTheBuildThatTheHostServesOrWouldStart(t *testing.T) {
	t.Parallel()
	const held, sleeper = "held.localhost", "sleeper.localhost"
	n := rig.Start(t, rig.Options{})
	versions := func() (found string) {
		for _, host := range []string{ada, held, sleeper} {
			found += n.Get(host, "/assets/a.txt").Is(t, http.StatusOK).Body
		}
		return found
	}
	n.Run("deploy", siteFolder(t, n, "1"), "--host", ada)
	for _, host := range []string{held, sleeper} {
		n.Run("host", "create", host, "--app", "app")
		n.Info(host)
	}
	n.Run("host", "sleep", sleeper)
	n.Run("rollout", "hold", "app", "--host", held)

	pass := n.Failpoint("settling", ada)
	n.Run("deploy", siteFolder(t, n, "2"), "--detach")
	rig.Await(t, "the canary's files", func() bool { return n.Get(ada, "/assets/a.txt").Body == "2" })
	rig.Equal(t, "the versions during the canary", versions(), "211")
	pass()
	rig.Await(t, "the sleeper's files", func() bool { return n.Get(sleeper, "/assets/a.txt").Body == "2" })
	rig.Equal(t, "the versions with a rollout hold", versions(), "212")
	n.Run("rollout", "rollback", "app")
	rig.Equal(t, "the versions after the rollback", versions(), "111")
	rig.Equal(t, "the sleeper's starts", n.Count(sleeper, "start"), 1)

	broken := siteFolder(t, n, "3")
	rig.Must(t, os.RemoveAll(filepath.Join(broken, "public")))
	rig.Contains(t, n.Refuses("invalid-build", "deploy", broken), `"public" does not exist in the build`)
}

func TestAStartWaitsForTheHealthTextAndTheDelay(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	n := rig.Start(t, rig.Options{})
	n.Deploy(rig.App{Config: []string{`health = "/ping"`, `health_contains = "pong"`, `ready_delay = "` + delay.String() + `"`}}, ada)
	rig.Equal(t, "the wake included the delay", lastWake(t, n, ada).Seconds >= delay.Seconds(), true)

	never := n.Folder(rig.App{Name: "never", Config: []string{`health = "/ping"`, `health_contains = "ready"`, `start_timeout = "1s"`}})
	result := n.Try("deploy", never, "--host", bob).Exits(t, 1)
	rig.Contains(t, result.Stdout+result.Stderr, "did not pass its probe of /ping")
}
