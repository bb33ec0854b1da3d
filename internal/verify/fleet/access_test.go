package fleet

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/network/mesh"
	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func newToken(via *rig.Node, args ...string) string {
	return strings.TrimSpace(via.Run(append([]string{"token", "create"}, args...)...))
}

func callWith(token string, via *rig.Node, call string) rig.Reply {
	method, rest, _ := strings.Cut(call, " ")
	path, body, _ := strings.Cut(rest, " ")
	req := via.APIRequest(method, path, body)
	req.Header.Set("Authorization", "Bearer "+token)
	return via.Do(req)
}

func TestATokenIsRefusedOutsideItsAccountAndRole(t *testing.T) {
	c, c1 := found(t, "control,worker")
	e1 := c.Join("e1", "edge")
	c1.Run("account", "create", "acme")
	c1.Deploy(rig.App{}, ada)
	c1.Deploy(rig.App{Name: "acme/shop"}, bob)
	theirs, ours := c1.Host(ada).Build, c1.Host(bob).Build
	foreign := []string{
		"GET /v1/hosts/" + ada, "GET /v1/hosts/" + ada + "/logs", "GET /v1/hosts/" + ada + "/export", "POST /v1/hosts/" + ada + "/wake",
		"DELETE /v1/hosts/" + ada, "GET /v1/apps/app/env", "GET /v1/apps/app/logs", `POST /v1/hosts {"name": "x.localhost", "app": "app"}`,
		`POST /v1/apps/acme%2Fshop/rollouts {"build": "` + theirs + `"}`, `PATCH /v1/apps/acme%2Fshop/env {"host": "` + ada + `", "unset": ["A"]}`,
		`POST /v1/tokens {"role": "admin", "account": "default"}`, "GET /v1/nodes", "POST /v1/join-tokens {}", `POST /v1/accounts {"name": "x"}`,
	}
	const (
		see     = "GET /v1/hosts/" + bob
		logs    = see + "/logs"
		export  = see + "/export"
		signUp  = `POST /v1/hosts {"name": "cyd.localhost", "app": "acme/shop"}`
		setEnv  = `PATCH /v1/apps/acme%2Fshop/env {"set": [{"name": "A", "value": "b"}]}`
		mint    = `POST /v1/tokens {"role": "read"}`
		destroy = "DELETE /v1/hosts/" + bob
	)
	for _, role := range []struct {
		name             string
		allowed, refused []string
	}{
		{"read", []string{see, logs}, []string{export, signUp, setEnv, mint, destroy}},
		{"deploy", []string{see, logs, setEnv}, []string{export, signUp, mint, destroy}},
		{"hosts", []string{see, signUp}, []string{logs, export, setEnv, mint, destroy}},
		{"admin", []string{logs, export, setEnv, mint}, nil},
	} {
		token := newToken(c1, role.name+"-of-acme", "--role", role.name, "--account", "acme")
		for _, call := range role.allowed {
			if reply := callWith(token, e1, call); reply.Status/100 != 2 {
				t.Errorf("%s may %s, and got %v", role.name, call, reply)
			}
		}
		for _, call := range append(role.refused, foreign...) {
			if reply := callWith(token, e1, call); reply.Status != http.StatusForbidden {
				t.Errorf("%s may not %s, and got %v", role.name, call, reply)
			}
		}
		if reply := callWith(token, e1, `POST /v1/apps/acme%2Fshop/rollouts {"build": "`+ours+`", "host": "`+ada+`"}`); reply.Status/100 != 4 {
			t.Errorf("%s deployed to another account's host: %v", role.name, reply)
		}
		if list := callWith(token, e1, "GET /v1/hosts").Is(t, http.StatusOK).Body; strings.Contains(list, ada) {
			t.Errorf("%s sees another account's host: %s", role.name, list)
		}
		c1.Run("token", "revoke", role.name+"-of-acme")
		callWith(token, e1, see).Is(t, http.StatusUnauthorized)
	}
}

func TestSecretsReachTheirHostsAndAppearNowhereElse(t *testing.T) {
	const shared, own = "s3cret-of-the-whole-app", "s3cret-of-just-one-host"
	c, c1 := found(t, "control", "--log-level", "debug")
	joinToken := c1.JoinToken()
	w1 := c.Prepare("w1", "worker", "--join", joinToken, "--log-level", "debug")
	w1.Restart()
	e1 := c.Join("e1", "edge", "--log-level", "debug")
	deploy(e1)
	create(e1, ada)
	create(e1, bob)
	apiToken := newToken(e1, "--role", "read")
	reports := e1.Run("env", "set", "PASSWORD="+shared, "--app", "app", "--secret", "--json") +
		w1.Run("env", "set", "PASSWORD="+own, "--host", bob, "--secret")
	c1.Run("env", "set", "PLAN=free", "--app", "app")
	e1.Run("env", "set", "PLAN=paid", "--host", bob)
	hasEnv := func(host, want string) {
		t.Helper()
		env := e1.Info(host).Env
		rig.Equal(t, "the variables of "+host, env["PLAN"]+" "+env["PASSWORD"], want)
	}
	hasEnv(ada, "free "+shared)
	hasEnv(bob, "paid "+own)
	e1.Run("env", "unset", "PLAN", "--host", bob)
	e1.Run("host", "restart", bob)
	hasEnv(bob, "free "+own)
	rig.Equal(t, "the number of variables", len(rig.JSON[[]wire.Variable](e1, "env", "list", "--host", bob)), 2)

	key, err := os.ReadFile(filepath.Join(c1.Data, "cluster.key"))
	rig.Must(t, err)
	invitation, err := mesh.ParseToken(joinToken)
	rig.Must(t, err)
	secrets := []string{
		shared, own, base64.StdEncoding.EncodeToString([]byte(shared)), apiToken, c1.Token, joinToken, invitation.Secret, strings.TrimSpace(string(key)),
	}
	for _, path := range []string{
		"/v1/hosts", "/v1/hosts/" + bob + "/logs", "/v1/apps", "/v1/apps/app/env?host=" + bob, "/v1/tokens", "/v1/nodes", "/v1/regions",
	} {
		reports += e1.Call(http.MethodGet, path, "").Is(t, http.StatusOK).Body
	}
	folders := []string{storeDir(c.Store), filepath.Join(c1.Data, "raft"), filepath.Join(w1.Data, "raft"), filepath.Join(w1.Data, "hosts"), e1.Data}
	for _, n := range c.Nodes {
		reports += n.Log() + n.Call(http.MethodGet, "/metrics", "").Is(t, http.StatusOK).Body
	}
	for line := range strings.Lines(reports) {
		if holdsAny(line, secrets) {
			t.Errorf("a secret is in a log or a report: %s", line)
		}
	}
	for _, folder := range folders {
		if files := filesWith(t, folder, secrets...); len(files) > 0 {
			t.Errorf("a secret is in clear in %v", files)
		}
	}
	if len(filesWith(t, filepath.Join(e1.Data, "raft"), "paid")) == 0 {
		t.Error("the search misses even a plain variable in the Raft log")
	}
}
