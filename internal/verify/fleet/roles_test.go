package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// Who may make a call: ROLE is a token for all accounts, and ROLE@ one for the account that the call is about.
const (
	everyone   = "read deploy hosts customers admin read@ deploy@ hosts@ customers@ admin@"
	readers    = "read deploy admin read@ deploy@ admin@"
	billers    = "read deploy customers admin read@ deploy@ customers@ admin@"
	creators   = "hosts customers admin hosts@ customers@ admin@"
	importers  = "hosts admin hosts@ admin@"
	tenders    = "customers admin customers@ admin@"
	varSetters = "deploy customers admin deploy@ customers@ admin@"
	deployers  = "deploy admin deploy@ admin@"
	admins     = "admin admin@"
	surveyors  = "read deploy admin"
	operators  = "admin"
)

// routeRow is one call about the account "private", every name and value of which has that word in it.
type routeRow struct {
	// call is a method, a path and a body. $WHO differs for each token, and the other variables are real ids.
	call string
	who  string
	// own is the error code that a token in who may get in place of a success, from the state that the rows before have left.
	own string
	// other is what a token of another account gets if its role may make the call: an error code, or ok. Empty is forbidden.
	other string
}

const (
	theHost    = "/v1/hosts/private.localhost"
	aDeleted   = "/v1/hosts/private-deleted.localhost"
	aNewHost   = "/v1/hosts/private-$WHO.localhost"
	theApp     = "/v1/apps/private%2Fshop"
	onTheHost  = ` {"host": "private.localhost"}`
	ofTheBuild = ` {"build": "$BUILD"}`
)

var routeRows = []routeRow{
	{call: "GET /v1/openapi.json", who: everyone, other: "ok"},
	{call: "GET /v1/node", who: everyone, other: "ok"},
	{call: "GET /v1/caller", who: everyone, other: "ok"},
	{call: "GET /v1/summary", who: everyone, other: "ok"},
	{call: "GET /v1/hosts", who: everyone, other: "ok"},
	{call: "GET /v1/hosts?search=priv", who: everyone, other: "ok"},
	{call: "GET /v1/hosts?label=plan&state=awake", who: everyone, other: "ok"},
	{call: "GET /v1/hosts?app=private/shop", who: everyone},
	{call: "GET " + theHost, who: everyone},
	{call: "GET /v1/hosts/alias.localhost", who: everyone},

	{call: "GET /v1/accounts", who: readers, other: "ok"},
	{call: "GET /v1/apps", who: readers, other: "ok"},
	{call: "GET /v1/maintenance", who: readers, other: "ok"},
	{call: "GET /v1/operations?all", who: readers, other: "ok"},
	{call: "GET /v1/operations/$OPERATION", who: readers},
	{call: "GET /v1/builds/$BUILD", who: readers, other: "not-found"},
	{call: "GET " + theApp, who: readers},
	{call: "GET " + theApp + "/env?host=private.localhost", who: readers},
	{call: "GET " + theApp + "/rollout", who: readers},
	{call: "GET " + theApp + "/beta", who: readers, own: "not-found"},
	{call: "GET " + theApp + "/logs", who: readers},
	{call: "GET " + theHost + "/logs", who: readers},
	{call: "GET " + theHost + "/timeline", who: readers},
	{call: "GET " + theHost + "/points", who: readers},
	{call: "GET " + aDeleted + "/points", who: readers, other: "not-found"},
	{call: "GET " + aDeleted + "/points?incarnation=$DELETED", who: readers, other: "not-found"},

	{call: "GET /v1/usage", who: billers, other: "ok"},
	{call: "GET /v1/usage?format=csv&label=plan", who: billers, other: "ok"},
	{call: "GET /v1/usage?account=private", who: billers},
	{call: "GET /v1/usage?app=private/shop", who: billers},
	{call: "GET " + theHost + "/usage", who: billers, other: "not-found"},
	{call: "GET " + aDeleted + "/usage?from=$YESTERDAY", who: billers, other: "not-found"},
	{call: "GET " + aDeleted + "/usage?from=$YESTERDAY&incarnation=$DELETED", who: billers, other: "not-found"},

	{call: `POST /v1/hosts {"name": "private-bare-$WHO.localhost", "app": "private/shop"}`, who: creators},
	{call: `POST /v1/hosts {"name": "private-$WHO.localhost", "app": "private/shop", "secrets": {"A": "b"}, "labels": {"a": "b"}}`, who: tenders},
	{call: `POST /v1/hosts {"name": "private-code-$WHO.localhost", "app": "private/shop", "secrets": {"NODE_OPTIONS": "b"}}`, who: admins},
	{call: "POST /v1/hosts/private-import.localhost/import?app=private/shop no tar", who: importers, own: "invalid"},
	{call: "POST " + theHost + "/wake", who: creators},
	{call: "PATCH " + theHost + ` {"labels": {"by": "$WHO"}}`, who: tenders},
	{call: "PUT " + theHost + "/aliases/$WHO.localhost", who: tenders},
	{call: "DELETE " + theHost + "/aliases/$WHO.localhost", who: tenders},
	{call: "PATCH " + theApp + `/env {"host": "private.localhost", "unset": ["A"]}`, who: varSetters},
	{call: "PATCH " + theApp + `/env {"host": "private.localhost", "unset": ["LD_PRELOAD"]}`, who: deployers},
	{call: "PATCH " + theApp + `/env {"unset": ["A"]}`, who: deployers},

	{call: "GET /v1/build-target", who: deployers, other: "ok"},
	{call: "PUT /v1/builds/$BUILD no archive", who: deployers, own: "invalid-build", other: "invalid-build"},
	{call: "POST " + theApp + "/builds/$BUILD/missing no manifest", who: deployers, own: "invalid-build"},
	{call: "PUT " + theApp + "/builds/$BUILD no manifest", who: deployers, own: "invalid-build"},
	{call: "POST " + theApp + "/rollout/pause", who: deployers, own: "conflict"},
	{call: "POST " + theApp + "/rollout/resume", who: deployers, own: "conflict"},
	{call: "POST " + theApp + "/rollout/retry {}", who: deployers, own: "not-found"},
	{call: "POST " + theApp + "/rollout/rollback {}", who: deployers, own: "conflict"},
	{call: "POST " + theApp + `/rollout/rollback {"data": "with-data"}`, who: admins, own: "conflict"},
	{call: "POST " + theApp + "/rollout/hold" + onTheHost, who: deployers, own: "conflict"},
	{call: "POST " + theApp + "/rollout/release" + onTheHost, who: deployers, own: "conflict"},
	{call: "POST " + theApp + `/beta {"build": "$BUILD", "hosts": ["private.localhost"]}`, who: deployers, own: "conflict"},
	{call: "POST " + theApp + "/beta/pause", who: deployers, own: "not-found"},
	{call: "POST " + theApp + "/beta/resume", who: deployers, own: "not-found"},
	{call: "POST " + theApp + "/beta/promote", who: deployers, own: "not-found"},
	{call: "POST " + theApp + "/beta/cancel {}", who: deployers, own: "not-found"},
	{call: "PUT " + theHost + "/pin" + ofTheBuild, who: deployers},
	{call: "DELETE " + theHost + "/pin", who: deployers},
	{call: "POST " + theHost + "/retry {}", who: deployers, own: "not-found"},

	{call: "GET /v1/audit", who: admins, other: "ok"},
	{call: "GET /v1/audit?app=private/shop", who: admins},
	{call: "GET /v1/tokens", who: admins, other: "ok"},
	{call: `POST /v1/tokens {"name": "private-$WHO", "role": "read", "account": "private"}`, who: admins},
	{call: "DELETE /v1/tokens/private-$WHO", who: admins, other: "not-found"},
	{call: "POST " + theHost + `/exec {"command": ["true"]}`, who: admins},
	{call: "GET " + theHost + "/export", who: admins},
	{call: "GET " + aDeleted + "/export", who: admins, other: "not-found"},
	{call: "POST " + theHost + "/verify", who: admins},
	{call: "POST " + theHost + `/restore {"as": "private-copy-$WHO.localhost"}`, who: admins},
	{call: "POST " + aDeleted + `/restore {"as": "private-back-$WHO.localhost"}`, who: admins, other: "not-found"},
	{call: "POST " + theHost + "/restart", who: admins},
	{call: "POST " + theHost + "/hibernate", who: admins, own: "conflict"},
	{call: "POST " + theHost + "/sleep", who: admins},
	{call: "POST " + theHost + "/evict", who: admins},
	{call: "POST " + theHost + `/fence {"generation": 1}`, who: admins},
	{call: "POST " + theHost + `/unfence {"generation": 1}`, who: admins},
	{call: `POST /v1/maintenance/run?detach {"job": "restart", "hosts": ["private.localhost"]}`, who: admins},
	{call: `POST /v1/maintenance/run?detach {"job": "restart", "app": "private/shop"}`, who: admins},
	{call: `POST /v1/maintenance/run?detach {"job": "update", "all": true}`, who: admins, other: "ok"},
	{call: "POST /v1/operations/$OPERATION/cancel", who: admins, own: "stale"},
	{call: "DELETE " + theApp + "/builds/$BUILD", who: admins, own: "conflict"},
	{call: "DELETE " + theApp, who: admins, own: "conflict"},

	{call: "POST " + theHost + "/stop", who: tenders},
	{call: "POST " + theHost + "/start", who: tenders},
	{call: "DELETE " + aNewHost, who: tenders, other: "not-found"},
	{call: "DELETE " + theHost + "?purge", who: tenders, own: "not-found"},
	// A rollout goes on by itself, so no row that needs a quiet app follows it.
	{call: "POST " + theApp + "/rollouts" + ofTheBuild, who: deployers, own: "conflict"},

	{call: "GET /v1/nodes", who: surveyors},
	{call: "GET /v1/node-losses/1", who: surveyors, own: "not-found"},
	{call: "GET /v1/regions", who: surveyors},
	{call: "GET /v1/certificates/failures", who: surveyors},
	{call: "POST /v1/certificates/retry {}", who: operators},
	{call: "POST /v1/join-tokens {}", who: operators},
	{call: `POST /v1/accounts {"name": "third"}`, who: operators},
	{call: "DELETE /v1/accounts/private", who: operators, own: "conflict"},
	{call: `PATCH /v1/maintenance {"concurrency": 2}`, who: operators},
	{call: "POST /v1/nodes/absent/drain", who: operators, own: "not-found"},
	{call: "POST /v1/nodes/c1/undrain", who: operators},
	{call: "POST /v1/nodes/absent/fence", who: operators, own: "not-found"},
	{call: "DELETE /v1/nodes/absent", who: operators, own: "not-found"},
	{call: `POST /v1/regions {"name": "Bad Name"}`, who: operators, own: "invalid"},
	{call: "DELETE /v1/regions/absent", who: operators, own: "not-found"},
	{call: "POST /v1/regions/absent/migration {}", who: operators, own: "invalid"},
	{call: "DELETE /v1/regions/absent/migration", who: operators, own: "not-found"},
	{call: `POST /v1/hosts/private-copy-admin.localhost/move {"node": "absent"}`, who: operators, own: "not-found"},
	{call: "DELETE /v1/hosts/private-copy-admin.localhost/move", who: operators, own: "conflict"},
	{call: "POST /v1/hosts/absent.localhost/adopt", who: operators, own: "not-found"},
}

// smuggled has calls that name the other account's own app or host first, and a thing of "private" after it.
var smuggled = map[string]string{
	`POST /v1/hosts {"name": "private.localhost", "app": "other/shop"}`:                             "taken",
	`POST /v1/hosts {"name": "alias.localhost", "app": "other/shop"}`:                               "taken",
	`POST /v1/hosts {"name": "new.localhost", "app": "other/shop", "aliases": ["alias.localhost"]}`: "taken",
	"POST /v1/hosts/private.localhost/import?app=other/shop":                                        "taken",
	"PUT /v1/hosts/other.localhost/aliases/private.localhost":                                       "taken",
	"PUT /v1/hosts/other.localhost/aliases/alias.localhost":                                         "taken",
	"DELETE /v1/hosts/other.localhost/aliases/alias.localhost":                                      "not-found",
	"DELETE /v1/hosts/other.localhost?purge&incarnation=$DELETED":                                   "stale",
	"GET /v1/hosts/other.localhost/export?incarnation=$DELETED":                                     "not-found",
	"GET /v1/hosts/other.localhost/usage?incarnation=$DELETED":                                      "not-found",
	`POST /v1/hosts/other.localhost/restore {"as": "private.localhost"}`:                            "taken",
	"PUT /v1/hosts/other.localhost/pin" + ofTheBuild:                                                "not-found",
	"GET /v1/apps/other%2Fshop/env?host=private.localhost":                                          "forbidden",
	`PATCH /v1/apps/other%2Fshop/env {"host": "private.localhost", "unset": ["PLAN"]}`:              "forbidden",
	"POST /v1/apps/other%2Fshop/rollouts" + ofTheBuild:                                              "forbidden",
	"POST /v1/apps/other%2Fshop/rollout/hold" + onTheHost:                                           "forbidden",
	"POST /v1/apps/other%2Fshop/rollout/release" + onTheHost:                                        "forbidden",
	"DELETE /v1/apps/other%2Fshop/builds/$BUILD":                                                    "not-found",
	"DELETE /v1/tokens/private-admin-token":                                                         "not-found",
	"GET /v1/operations?all&host=private.localhost":                                                 "ok",
}

// tenancy is a cluster with the accounts "private" and "other", which is called through a node that forwards.
type tenancy struct {
	t        *testing.T
	c1, edge *rig.Node
	// ids has the variables of a row, each followed by its value.
	ids []string
}

func newTenancy(t *testing.T) tenancy {
	c, c1 := found(t, "control,worker")
	s := tenancy{t: t, c1: c1, edge: c.Join("e1", "edge")}
	for _, account := range []string{"private", "other"} {
		c1.Run("account", "create", account)
		c1.Run("env", "set", "GREETING="+account+"-of-the-app", "--app", account+"/shop", "--new-app")
		c1.Deploy(rig.App{Name: account + "/shop", Config: []string{`idle = "1h"`}}, account+".localhost")
		addRow(t, s.edge, account+".localhost", account)
	}
	c1.Call(http.MethodPatch, theHost, `{"labels": {"plan": "private"}}`).Is(t, http.StatusOK)
	c1.Run("host", "alias", "add", "private.localhost", "alias.localhost")
	deleted := rig.JSON[wire.Host](c1, "host", "create", "private-deleted.localhost", "--app", "private/shop")
	addRow(t, s.edge, deleted.Name, "private")
	c1.Run("host", "delete", deleted.Name, "--yes")
	operations := rig.Decode[wire.OperationList](t, c1.Call(http.MethodGet, "/v1/operations?all&host="+deleted.Name, "").Body).Operations
	s.ids = []string{"$BUILD", c1.Host("private.localhost").Build, "$DELETED", deleted.Incarnation, "$OPERATION", operations[0].ID}
	// Usage is by default that of this month, which may end during the test.
	s.ids = append(s.ids, "$YESTERDAY", time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly))
	return s
}

func (s tenancy) token(role, account string) string {
	name := strings.TrimPrefix(account+"-"+role+"-token", "-")
	reply := s.c1.Call(http.MethodPost, "/v1/tokens", fmt.Sprintf(`{"name": %q, "role": %q, "account": %q}`, name, role, account))
	return rig.Decode[wire.Token](s.t, reply.Is(s.t, http.StatusCreated).Body).Secret
}

// try makes a call, and returns its answer if that is ok or has an error code in want.
func (s tenancy) try(who, token, call string, want ...string) string {
	s.t.Helper()
	call = strings.NewReplacer(append(s.ids, "$WHO", strings.ReplaceAll(who, "@", "-own"))...).Replace(call)
	reply := callWith(token, s.edge, call)
	rig.Must(s.t, reply.Err)
	got := "ok"
	if reply.Status/100 != 2 {
		got = rig.Decode[wire.ErrorBody](s.t, reply.Body).Error.Code
	}
	if !slices.Contains(want, got) {
		s.t.Errorf("%s: %s gave %d %.300s, want %q", who, call, reply.Status, strings.TrimSpace(reply.Body), want)
	}
	return reply.Body
}

// tryAsOther also requires that the answer has nothing of "private" that the caller has not said itself.
func (s tenancy) tryAsOther(who, token, call, want string) {
	s.t.Helper()
	answer := s.try(who, token, call, want)
	if strings.HasPrefix(call, "GET /v1/audit") {
		// The account's own trail has its own refused calls, which name what they asked for.
		for _, entry := range rig.Decode[wire.AuditPage](s.t, answer).Entries {
			rig.Equal(s.t, "the account of an audit entry", entry.Account, "other")
		}
		return
	}
	said := strings.NewReplacer(append(s.ids, "$WHO", who, "%2F", "/")...).Replace(call)
	telltale := regexp.MustCompile(`private[\w./-]*\w|alias\.localhost|` + s.ids[1][:12] + "|" + s.ids[3])
	for _, word := range telltale.FindAllString(answer, -1) {
		if !strings.Contains(said, word) {
			s.t.Errorf("%s: %s revealed %s: %.300s", who, call, word, answer)
		}
	}
}

// snapshot describes all of "private" that changes only when it is told to.
func (s tenancy) snapshot(token string) string {
	var text strings.Builder
	for _, path := range []string{theApp + "/env?host=private.localhost", "/v1/tokens", "/v1/accounts", "/v1/builds/$BUILD", aDeleted + "/points"} {
		text.WriteString(s.try("admin@", token, "GET "+path, "ok"))
	}
	for _, op := range rig.Decode[wire.OperationList](s.t, s.try("admin@", token, "GET /v1/operations?all", "ok")).Operations {
		fmt.Fprintln(&text, op.ID, op.Action, op.Host)
	}
	app := rig.Decode[wire.App](s.t, s.try("admin@", token, "GET "+theApp, "ok"))
	fmt.Fprintln(&text, app.Build, app.Rollout.ID, app.Rollout.Paused, app.Beta, len(app.Builds))
	for _, h := range rig.Decode[wire.HostPage](s.t, s.try("admin@", token, "GET /v1/hosts", "ok")).Hosts {
		fmt.Fprintln(&text, h.Name, h.Incarnation, h.Aliases, h.Labels, h.Settings, h.State, h.PID, h.Epoch, h.Stopped, h.Fenced, h.Pinned, h.Hold)
	}
	return text.String()
}

// checkEveryRouteHasARow lets a ServeMux say which route of the OpenAPI document each row calls.
func (s tenancy) checkEveryRouteHasARow() {
	type document struct {
		Paths map[string]map[string]json.RawMessage
	}
	mux, untried := http.NewServeMux(), map[string]bool{}
	for path, methods := range rig.Decode[document](s.t, s.c1.Call(http.MethodGet, "/v1/openapi.json", "").Body).Paths {
		for method := range methods {
			pattern := strings.ToUpper(method) + " " + path
			mux.Handle(pattern, http.NotFoundHandler())
			untried[pattern] = strings.HasPrefix(path, "/v1/")
		}
	}
	for _, row := range routeRows {
		words := strings.Fields(row.call)
		_, pattern := mux.Handler(s.c1.APIRequest(words[0], words[1], ""))
		if pattern == "" {
			s.t.Errorf("there is no route for %s", row.call)
		}
		delete(untried, pattern)
	}
	for pattern, needsRow := range untried {
		if needsRow {
			s.t.Errorf("%s needs a row in routeRows", pattern)
		}
	}
}

func (row routeRow) admits(who string) bool { return slices.Contains(strings.Fields(row.who), who) }

func TestEveryRouteWithEveryRoleAndWithATokenOfAnotherAccount(t *testing.T) {
	s := newTenancy(t)
	s.checkEveryRouteHasARow()
	own, others := map[string]string{}, map[string]string{}
	for _, role := range access.Roles() {
		role := string(role)
		own[role], own[role+"@"], others[role] = s.token(role, ""), s.token(role, "private"), s.token(role, "other")
	}

	before := s.snapshot(own["admin@"])
	for _, row := range routeRows {
		for who, token := range own {
			if !row.admits(who) {
				s.try(who, token, row.call, "forbidden")
			}
		}
		for role, token := range others {
			want := "forbidden"
			if row.admits(role+"@") && row.other != "" {
				want = row.other
			}
			s.tryAsOther("other-"+role, token, row.call, want)
		}
	}
	for call, want := range smuggled {
		s.tryAsOther("other-admin", others["admin"], call, want)
	}
	rig.Equal(t, "the account after the refused calls", s.snapshot(own["admin@"]), before)
	hasRows(t, s.edge, "alias.localhost", "private")

	for _, row := range routeRows {
		for who := range strings.FieldsSeq(row.who) {
			s.try(who, own[who], row.call, "ok", row.own)
		}
	}
}
