package fleet

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// told writes a line for each entry.
func told(entries []wire.AuditEntry) string {
	var lines []string
	for _, e := range entries {
		lines = append(lines, strings.Join(strings.Fields(strings.Join([]string{e.Actor, e.From, e.Node, e.Action, e.App, e.Host, e.Target, e.Detail, e.Result}, " ")), " "))
	}
	return strings.Join(lines, "\n")
}

// awaitTrail waits, since a result is committed only after its caller has it.
func awaitTrail(t *testing.T, read func() []wire.AuditEntry, want ...string) {
	t.Helper()
	var got string
	rig.Await(t, "every call to have its result", func() bool {
		got = told(read())
		return !strings.Contains(got, wire.ResultUnfinished)
	})
	rig.Equal(t, "the trail", got, strings.Join(want, "\n"))
}

func trail(via *rig.Node, flags ...string) func() []wire.AuditEntry {
	return func() []wire.AuditEntry {
		return rig.JSON[[]wire.AuditEntry](via, append([]string{"audit"}, flags...)...)
	}
}

func TestTheTrailSaysWhoChangedWhatOnAnyNodeAndKeepsSecretsAndAccountsApart(t *testing.T) {
	const secret = "hunter2-hunter2"
	c, c1 := found(t, "control")
	w1, e1 := c.Join("w1", "worker"), c.Join("e1", "edge")
	c1.Run("account", "create", "acme")
	c1.Deploy(rig.App{}, ada)
	c1.Run("deploy", c1.Folder(rig.App{Name: "acme/shop"}))
	signup, owner := newToken(c1, "signup", "--role", "hosts", "--account", "acme"), newToken(c1, "owner", "--role", "admin", "--account", "acme")

	callWith(signup, e1, `POST /v1/hosts {"name": "BOB.localhost", "app": "acme/shop"}`).Is(t, http.StatusCreated)
	callWith(signup, e1, "POST /v1/hosts/"+bob+"/wake").Is(t, http.StatusOK)
	callWith(owner, e1, "POST /v1/hosts/"+ada+"/stop").Is(t, http.StatusForbidden)
	e1.Run("env", "set", "KEY="+secret, "--secret", "--host", bob)
	e1.Run("exec", bob, "--", "echo", secret)
	e1.Run("token", "revoke", signup)

	awaitTrail(t, trail(w1, "--limit", "5"),
		"admin@c1 127.0.0.1 c1 revokeToken [token] ok",
		"admin@c1 127.0.0.1 w1 execInHost acme/shop bob.localhost command=echo ok",
		"admin@c1 127.0.0.1 c1 changeEnv acme/shop bob.localhost set=KEY ok",
		"owner 127.0.0.1 c1 stopHost ada.localhost forbidden",
		"signup 127.0.0.1 c1 createHost acme/shop bob.localhost ok")
	awaitTrail(t, trail(e1, "--actor", "signup", "--host", bob, "--app", "acme/shop"), "signup 127.0.0.1 c1 createHost acme/shop bob.localhost ok")
	rig.Contains(t, w1.Log(), `"msg":"audit"`, `"action":"execInHost"`)
	for _, n := range []*rig.Node{c1, w1, e1} {
		rig.Equal(t, "a secret in a log", holdsAny(n.Log(), []string{secret, signup}), false)
	}
	rig.Equal(t, "files of the edge with a secret", len(filesWith(t, e1.Data, secret, signup)), 0)

	var seen []wire.AuditEntry
	for before := "0"; before != ""; {
		page := rig.Decode[struct {
			Entries []wire.AuditEntry
			Next    json.Number
		}](t, callWith(owner, e1, "GET /v1/audit?limit=2&before="+before).Is(t, http.StatusOK).Body)
		seen, before = append(seen, page.Entries...), string(page.Next)
	}
	var summary []string
	for _, e := range seen {
		summary = append(summary, e.Action+"@"+e.From)
	}
	rig.Equal(t, "what the account sees", strings.Join(summary, " "),
		"execInHost@ changeEnv@ stopHost@127.0.0.1 createHost@127.0.0.1 createToken@ createToken@ deploy@ putBuildFiles@")
	callWith(owner, e1, "GET /v1/audit?app=app").Is(t, http.StatusForbidden)
}

func TestACallIsInTheTrailBeforeItActsAndOneMadeWithoutAQuorumFollowsLater(t *testing.T) {
	c, c1 := found(t, "control")
	w1 := c.Join("w1", "worker,edge")
	w1.Deploy(rig.App{}, ada)
	addRow(t, w1, ada, "one")

	c1.Kill()
	w1.Run("host", "sleep", ada)
	c1.Restart()
	rig.Await(t, "the entry", func() bool { return len(trail(c1, "--host", ada)()) == 2 })
	awaitTrail(t, trail(c1, "--limit", "1"), "admin@c1 127.0.0.1 w1 sleepHost app ada.localhost ok")

	exec := w1.Stream(w1.APIRequest(http.MethodPost, "/v1/hosts/"+ada+"/exec", `{"command": ["sleep", "600"]}`))
	defer func() { _ = exec.Close() }()
	rig.Await(t, "the entry", func() bool { return len(trail(c1, "--host", ada)()) == 3 })
	w1.Kill()
	rig.Equal(t, "the trail", told(trail(c1, "--limit", "1")()), "admin@c1 127.0.0.1 w1 execInHost app ada.localhost command=sleep unfinished")
}

func TestACallMadeWithoutAQuorumIsInTheTrailThoughItsNodeDiedFirst(t *testing.T) {
	c, c1 := found(t, "control")
	w1 := c.Join("w1", "worker,edge")
	w1.Deploy(rig.App{}, ada)

	c1.Kill()
	w1.Run("exec", ada, "--", "true")
	rig.Await(t, "the call to end", func() bool { return strings.Contains(w1.Log(), `"action":"execInHost"`) })
	w1.Kill()
	c1.Restart()
	w1.Restart()
	rig.Await(t, "the entry", func() bool { return len(trail(c1, "--action", "exec")()) > 0 })
	awaitTrail(t, trail(c1, "--action", "exec"), "admin@c1 127.0.0.1 w1 execInHost app ada.localhost command=true ok")
	rig.Await(t, "the file to go", func() bool {
		_, err := os.Stat(filepath.Join(w1.Data, "unsent-audit.json"))
		return os.IsNotExist(err)
	})
}

func TestAnAccountDoesNotSeeTheTrailOfAnEarlierOneWithItsName(t *testing.T) {
	_, c1 := found(t, everyRole)
	c1.Run("account", "create", "acme")
	first := newToken(c1, "first", "--role", "admin", "--account", "acme")
	callWith(first, c1, `POST /v1/tokens {"name": "private", "role": "read"}`).Is(t, http.StatusCreated)
	c1.Call(http.MethodDelete, "/v1/accounts/acme", "").Is(t, http.StatusNoContent)
	c1.Run("account", "create", "acme")
	second := newToken(c1, "second", "--role", "admin", "--account", "acme")

	awaitTrail(t, func() []wire.AuditEntry {
		return rig.Decode[wire.AuditPage](t, callWith(second, c1, "GET /v1/audit").Is(t, http.StatusOK).Body).Entries
	}, "admin@c1 c1 createToken second role=admin ok")
	rig.Contains(t, told(trail(c1)()), "private")
}
