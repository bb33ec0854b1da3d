package e2e

import (
	"cmp"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestTheAPINeedsItsTokenAndTheProbesDoNot(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	call := func(method, path, authorization string) rig.Reply {
		req := n.APIRequest(method, path, "")
		req.Header.Set("Authorization", authorization)
		return n.Do(req)
	}
	for _, wrong := range []string{"", "Bearer", "Bearer " + n.Token + "x"} {
		call(http.MethodGet, "/v1/hosts", wrong).Is(t, http.StatusUnauthorized)
		call(http.MethodDelete, "/v1/hosts/"+ada, wrong).Is(t, http.StatusUnauthorized)
	}
	refused := rig.Exec(append(n.ClientEnv(), "TORPOR_TOKEN=mistyped"), rig.Torpor(t), "host", "list", "--json").Exits(t, 1)
	rig.Equal(t, "the code", rig.Decode[wire.ErrorBody](t, refused.Stdout).Error.Code, "unauthorized")
	n.Info(ada)

	call(http.MethodGet, "/healthz", "").Is(t, http.StatusOK)
	call(http.MethodGet, "/readyz", "").Is(t, http.StatusOK)
	token, err := os.Stat(filepath.Join(n.Data, "admin.token"))
	rig.Must(t, err)
	rig.Equal(t, "the mode of admin.token", token.Mode().Perm(), 0o600)
}

func TestAnAppGetsItsVariablesAndNoneOfTheDaemons(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Env: []string{"DAEMON_ONLY=private"}})
	n.Deploy(rig.App{Args: []string{"-version=${HOST}"}, Env: []string{`ORIGIN = "https://${HOST}"`}}, ada)
	info := n.Info(ada)
	rig.Equal(t, "an expanded argument", info.Version, ada)
	rig.Equal(t, "ORIGIN", info.Env["ORIGIN"], "https://"+ada)
	for _, name := range []string{"DAEMON_ONLY", "TORPOR_FAILPOINTS", "HOST"} {
		rig.Equal(t, name, info.Env[name], "")
	}
	for _, name := range []string{"DATA_DIR", "HOME", "TMPDIR"} {
		n.Post(ada, file(info.Env[name], "own"), "text").Is(t, http.StatusOK)
	}
	rig.Contains(t, n.Get(ada, file(info.Env["BUILD_DIR"], "torpor.toml")).Is(t, http.StatusOK).Body, "ORIGIN")
}

func file(path ...string) string { return "/file?path=" + url.QueryEscape(filepath.Join(path...)) }

func TestUnderRootEachHostHasItsOwnUserAndSeesOnlyItsOwnData(t *testing.T) {
	rig.NeedRoot(t, "only root can give hosts their own uid and mounts")
	n := start(t)
	n.Deploy(rig.App{}, ada, bob)
	a, b := n.Info(ada), n.Info(bob)
	if a.UID == 0 || b.UID == 0 || a.UID == b.UID {
		t.Fatalf("the hosts run as uids %d and %d", a.UID, b.UID)
	}
	rig.Equal(t, "DATA_DIR", a.Env["DATA_DIR"], "/run/torpor/data")
	rig.Equal(t, "DATA_DIR", b.Env["DATA_DIR"], "/run/torpor/data")

	for _, name := range []string{"DATA_DIR", "HOME", "TMPDIR"} {
		n.Post(bob, file(b.Env[name], "private"), "bob's").Is(t, http.StatusOK)
		isOutOfReach(t, n.Get(ada, file(b.Env[name], "private")))
	}
	for _, path := range []string{filepath.Join(n.HostDir(bob), "private"), filepath.Join(n.Data, "admin.token")} {
		_, err := os.Stat(path)
		rig.Must(t, err)
		isOutOfReach(t, n.Get(ada, file(path)))
	}
	n.Post(ada, file(a.Env["BUILD_DIR"], "torpor.toml"), "changed").Is(t, http.StatusForbidden)
	n.Post(ada, file(a.Env["BUILD_DIR"], "added"), "new").Is(t, http.StatusForbidden)

	n.Shutdown()
	n.Restart()
	rig.Equal(t, "the file after a restart", n.Get(bob, file("/run/torpor/data/private")).Is(t, http.StatusOK).Body, "bob's")
}

func isOutOfReach(t *testing.T, reply rig.Reply) {
	t.Helper()
	if reply.Status != http.StatusForbidden && reply.Status != http.StatusNotFound {
		t.Fatalf("reading a file that is not the host's own got %v", reply)
	}
}

func TestAnUnprivilegedNodeRunsAndStopsHostsAsItsOwnUser(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Unprivileged: true})
	n.Deploy(stubborn, ada)
	rig.Equal(t, "the app's uid", n.Info(ada).UID, cmp.Or(os.Geteuid(), rig.Nobody))
	addRow(t, n, ada, "kept")
	awaitStubborn(t, n, ada, 1)
	n.Kill()
	n.Restart()
	hasRows(t, n, ada, "kept")
	awaitStubborn(t, n, ada, 2)
	sleep(t, n, ada)
}
