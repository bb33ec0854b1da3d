package fleet

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func as(token string) []string { return []string{"TORPOR_TOKEN=" + token} }

func spawnAs(t *testing.T, token string, via *rig.Node, args ...string) *rig.Process {
	cmd := exec.Command(rig.Torpor(t), args...)
	cmd.Env = append(via.ClientEnv(), as(token)...)
	return rig.Spawn(t, cmd)
}

func TestATokensCallsEndWhenItIsRevokedOrExpiresOrLosesItsAccount(t *testing.T) {
	c, c1 := found(t, "control,worker")
	e1 := c.Join("e1", "edge")
	c1.Deploy(rig.App{}, ada)

	revoked := newToken(c1, "ops", "--role", "admin")
	var calls []*rig.Process
	for _, via := range []*rig.Node{c1, e1} {
		calls = append(calls, spawnAs(t, revoked, via, "logs", ada, "--follow"),
			spawnAs(t, revoked, via, "exec", ada, "--", "sh", "-c", "echo begun; exec sleep 600"))
	}
	for _, call := range calls {
		rig.Await(t, "the call's first output", func() bool { return call.Stdout.String() != "" })
	}
	// A token that revokes itself still gets its answer.
	e1.TryWith(as(revoked), "token", "revoke", "ops").Exits(t, 0)
	for _, call := range calls {
		rig.Equal(t, "whether the call failed", call.Wait() != 0, true)
		rig.Contains(t, call.Stderr.String(), "the token ops was revoked")
	}
	rig.Await(t, "the commands to be killed", func() bool { return len(c1.Processes(ada)) == 1 })

	// On a slow machine the token expires before the call begins, which has the same result.
	brief := newToken(c1, "brief", "--role", "read", "--ttl", "1s")
	rig.Contains(t, e1.TryWith(as(brief), "logs", ada, "--follow").Exits(t, 1).Stderr, "the token brief expired at")
	rig.Contains(t, callWith(brief, c1, "GET /v1/hosts").Is(t, http.StatusUnauthorized).Body, "the token brief expired at")
	rig.Contains(t, c1.Run("token", "list"), "(expired)", "never")
	successor := newToken(c1, "brief", "--role", "read")
	c1.Run("token", "revoke", "brief")
	callWith(successor, c1, "GET /v1/hosts").Is(t, http.StatusUnauthorized)

	c1.Run("account", "create", "acme")
	silent, feed := io.Pipe()
	defer func() { rig.Must(t, feed.Close()) }()
	upload := e1.APIRequest(http.MethodPut, "/v1/builds/"+c1.Host(ada).Build, "")
	upload.Header.Set("Authorization", "Bearer "+newToken(c1, "ci", "--role", "deploy", "--account", "acme"))
	upload.Body, upload.GetBody, upload.ContentLength = silent, nil, -1
	reply := rig.Background(func() rig.Reply { return e1.Do(upload) })
	rig.Await(t, "the upload to begin", func() bool { return strings.Contains(c1.Run("audit", "--actor", "ci"), "putBuild") })
	c1.Run("account", "delete", "acme")
	rig.Contains(t, reply().Is(t, http.StatusUnauthorized).Body, "the token ci was revoked")
}

func TestATokenMakesNoneThatOutlivesIt(t *testing.T) {
	_, c1 := found(t, "control,worker")
	maker := rig.JSON[wire.Token](c1, "token", "create", "--role", "admin", "--ttl", "30m")
	mint := func(ttl string) rig.Reply {
		return callWith(maker.Secret, c1, `POST /v1/tokens {"role": "admin", "ttl": "`+ttl+`"}`)
	}
	expiry := func(ttl string) time.Time {
		return *rig.Decode[wire.Token](t, mint(ttl).Is(t, http.StatusCreated).Body).ExpiresAt
	}
	rig.Equal(t, "the expiry with no ttl, against its maker's", expiry("").Compare(*maker.ExpiresAt), 0)
	rig.Equal(t, "the expiry with a short ttl, against its maker's", expiry("1m").Compare(*maker.ExpiresAt), -1)
	rig.Contains(t, mint("30m").Is(t, http.StatusForbidden).Body, "lasts longer")
	for _, ttl := range []string{"0s", "-1h", "soon", "99999d"} {
		mint(ttl).Is(t, http.StatusBadRequest)
	}
	invite := rig.Decode[wire.JoinToken](t, callWith(maker.Secret, c1, "POST /v1/join-tokens {}").Is(t, http.StatusCreated).Body)
	rig.Equal(t, "a join token's expiry, against its maker's", invite.Expires.Compare(*maker.ExpiresAt), 0)
}
