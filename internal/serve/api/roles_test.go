package api

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

func (samples) Env(ctx, string, string) (wire.Env, error) { return wire.Env{}, nil }
func (s samples) ChangeEnv(ctx, string, wire.EnvChange, bool) (wire.Env, error) {
	return wire.Env{Rollout: &s.rollout}, nil
}
func (s samples) Move(ctx, string, wire.Move, bool) (wire.Host, error) { return s.host, nil }
func (s samples) CancelMove(ctx, string) (wire.Host, error)            { return s.host, nil }
func (s samples) Adopt(ctx, string) (wire.Host, error)                 { return s.host, nil }
func (samples) Nodes(ctx) (wire.NodeList, error)                       { return wire.NodeList{Nodes: []wire.Member{{}}}, nil }
func (samples) NodeLoss(ctx, string, string, int) (wire.LossPage, error) {
	return wire.LossPage{Hosts: []wire.LostHost{{}}}, nil
}

func (samples) CreateJoinToken(ctx, wire.NewJoinToken) (wire.JoinToken, error) {
	return wire.JoinToken{}, nil
}
func (samples) Drain(ctx, string, bool) (wire.Member, error)     { return wire.Member{}, nil }
func (samples) Undrain(ctx, string) (wire.Member, error)         { return wire.Member{}, nil }
func (samples) FenceNode(ctx, string, bool) (wire.Member, error) { return wire.Member{}, nil }
func (samples) RemoveNode(ctx, string) error                     { return nil }
func (samples) CertificateFailures(ctx) (wire.CertificateFailures, error) {
	return wire.CertificateFailures{}, nil
}

func (samples) RetryCertificates(ctx, wire.RetryCertificates) (wire.CertificateFailures, error) {
	return wire.CertificateFailures{}, nil
}

func (samples) Regions(ctx) (wire.RegionList, error)               { return wire.RegionList{}, nil }
func (samples) AddRegion(ctx, wire.NewRegion) (wire.Region, error) { return wire.Region{}, nil }
func (samples) RemoveRegion(ctx, string, bool) error               { return nil }
func (samples) Migrate(ctx, string, wire.Migrate, bool) (wire.Region, error) {
	return wire.Region{Migration: &wire.Migration{}}, nil
}
func (samples) CancelMigration(ctx, string) (wire.Region, error)         { return wire.Region{}, nil }
func (samples) Accounts(ctx) (wire.AccountList, error)                   { return wire.AccountList{}, nil }
func (samples) CreateAccount(ctx, wire.NewAccount) (wire.Account, error) { return wire.Account{}, nil }
func (samples) DeleteAccount(ctx, string) error                          { return nil }
func (samples) Tokens(ctx) (wire.TokenList, error)                       { return wire.TokenList{}, nil }
func (samples) CreateToken(ctx, wire.NewToken) (wire.Token, error)       { return wire.Token{}, nil }
func (samples) RevokeToken(ctx, string) error                            { return nil }
func (s samples) AddAlias(ctx, string, string) (wire.Host, error)        { return s.host, nil }
func (s samples) RemoveAlias(ctx, string, string) (wire.Host, error)     { return s.host, nil }
func (samples) Audit(ctx, wire.AuditQuery) (wire.AuditPage, error) {
	return wire.AuditPage{Entries: []wire.AuditEntry{{}}}, nil
}
func (samples) Caller(ctx) (wire.Caller, error) { return wire.Caller{}, nil }
func (samples) Summary(ctx) (wire.Summary, error) {
	return wire.Summary{Apps: []wire.AppSummary{{}}, Problems: []wire.Problem{{}}, Wakes: []wire.Wake{{}}}, nil
}
func (samples) Timeline(ctx, string, int) (wire.Timeline, error) {
	return wire.Timeline{Events: []wire.Event{{Seconds: 1}}}, nil
}

// roleChecker takes tokens such as "read" and "admin@acme", and answers each call
// that it admits with the call's place.
type roleChecker struct{ stub }

type tokenKey struct{}

func (roleChecker) Authenticate(ctx ctx, token string) (ctx, access.Grant, error) {
	role, account, _ := strings.Cut(token, "@")
	return context.WithValue(ctx, tokenKey{}, token), access.Grant{Role: access.Role(role), Account: account}, nil
}

func (roleChecker) Locate(ctx ctx, where Place) (*Peer, error) {
	return nil, fault.New(fault.Conflict, "%v at %v", ctx.Value(tokenKey{}), where)
}

func TestEveryRouteAdmitsOnlyItsRolesAndNamesItsPlace(t *testing.T) {
	const (
		see     = "read deploy hosts customers admin read@a deploy@a hosts@a customers@a admin@a"
		inspect = "read deploy admin read@a deploy@a admin@a"
		create  = "hosts customers admin hosts@a customers@a admin@a"
		bill    = "read deploy customers admin read@a deploy@a customers@a admin@a"
		imports = "hosts admin hosts@a admin@a"
		tend    = "customers admin customers@a admin@a"
		ship    = "deploy admin deploy@a admin@a"
		vary    = "deploy customers admin deploy@a customers@a admin@a"
		manage  = "admin admin@a"
		survey  = "read deploy admin"
		operate = "admin"
	)
	here, control, holder := Place{}, Place{Control: true}, Place{Host: "x"}
	reader := Place{Host: "x", Stored: true}
	rules := map[string]struct {
		tokens string
		where  Place
	}{
		"GET /v1/node": {see, here}, "GET /v1/openapi.json": {see, here},
		"GET /v1/usage": {bill, control}, "GET /v1/hosts/x/usage": {bill, control},
		"GET /v1/hosts": {see, here}, "GET /v1/hosts/x": {see, here},
		"GET /v1/caller": {see, here}, "GET /v1/summary": {see, here}, "GET /v1/hosts/x/timeline": {inspect, holder},

		"GET /v1/apps": {inspect, here}, "GET /v1/apps/x": {inspect, here}, "GET /v1/apps/x/env": {inspect, here},
		"GET /v1/accounts": {inspect, here}, "GET /v1/builds/x": {inspect, control},
		"GET /v1/apps/x/logs":  {inspect, control},
		"GET /v1/hosts/x/logs": {inspect, holder}, "GET /v1/hosts/x/points": {inspect, reader},
		"GET /v1/apps/x/rollout": {inspect, here}, "GET /v1/operations": {inspect, here}, "GET /v1/operations/x": {inspect, here},

		"GET /v1/apps/x/beta": {inspect, here}, "GET /v1/maintenance": {inspect, here},

		"POST /v1/apps/x/beta": {ship, control}, "POST /v1/apps/x/beta/pause": {ship, control}, "POST /v1/apps/x/beta/resume": {ship, control},
		"POST /v1/apps/x/beta/promote": {ship, control}, "POST /v1/apps/x/beta/cancel": {ship, control},
		"POST /v1/apps/x/rollout/hold": {ship, control}, "POST /v1/apps/x/rollout/release": {ship, control},
		"POST /v1/maintenance/run": {manage, control}, "PATCH /v1/maintenance": {operate, control},

		"POST /v1/hosts": {create, control}, "POST /v1/hosts/x/wake": {create, holder},
		"PATCH /v1/hosts/x":       {tend, control},
		"POST /v1/hosts/x/import": {imports, Place{Worker: true}},

		"GET /v1/build-target": {ship, control}, "POST /v1/apps/x/builds/x/missing": {ship, control},
		"PUT /v1/apps/x/builds/x": {ship, control}, "DELETE /v1/apps/x/builds/x": {manage, control},
		"PUT /v1/builds/x": {ship, control}, "POST /v1/apps/x/rollouts": {ship, control}, "PATCH /v1/apps/x/env": {vary, control},
		"POST /v1/apps/x/rollout/pause": {ship, control}, "POST /v1/apps/x/rollout/resume": {ship, control},
		"POST /v1/apps/x/rollout/retry": {ship, control}, "POST /v1/apps/x/rollout/rollback": {ship, control},
		"PUT /v1/hosts/x/pin": {ship, control}, "DELETE /v1/hosts/x/pin": {ship, control}, "POST /v1/hosts/x/retry": {ship, control},

		"DELETE /v1/apps/x": {manage, control}, "DELETE /v1/hosts/x": {tend, control},
		"GET /v1/tokens": {manage, here}, "POST /v1/tokens": {manage, control}, "DELETE /v1/tokens/x": {manage, control},
		"POST /v1/hosts/x/stop": {tend, control}, "POST /v1/hosts/x/start": {tend, control},
		"POST /v1/hosts/x/fence": {manage, control}, "POST /v1/hosts/x/unfence": {manage, control},
		"POST /v1/hosts/x/sleep": {manage, holder}, "POST /v1/hosts/x/hibernate": {manage, holder}, "POST /v1/hosts/x/restart": {manage, control},
		"POST /v1/hosts/x/evict": {manage, holder}, "POST /v1/hosts/x/restore": {manage, reader},
		"POST /v1/hosts/x/verify": {manage, holder}, "POST /v1/hosts/x/exec": {manage, holder},
		"GET /v1/hosts/x/export": {manage, reader}, "POST /v1/operations/x/cancel": {manage, control},
		"PUT /v1/hosts/x/aliases/x": {tend, control}, "DELETE /v1/hosts/x/aliases/x": {tend, control},
		"GET /v1/audit": {manage, here},

		"GET /v1/nodes": {survey, here}, "GET /v1/regions": {survey, here}, "GET /v1/node-losses/x": {survey, here},

		"POST /v1/join-tokens": {operate, control}, "DELETE /v1/nodes/x": {operate, control},
		"POST /v1/nodes/x/drain": {operate, control}, "POST /v1/nodes/x/undrain": {operate, control},
		"POST /v1/nodes/x/fence": {operate, control}, "POST /v1/hosts/x/adopt": {operate, control},
		"GET /v1/certificates/failures": {survey, control}, "POST /v1/certificates/retry": {operate, control},
		"POST /v1/regions": {operate, control}, "DELETE /v1/regions/x": {operate, control},
		"POST /v1/regions/x/migration": {operate, control}, "DELETE /v1/regions/x/migration": {operate, control},
		"POST /v1/accounts": {operate, control}, "DELETE /v1/accounts/x": {operate, control},
		"POST /v1/hosts/x/move": {operate, control}, "DELETE /v1/hosts/x/move": {operate, control},
	}
	n := serve(t, roleChecker{}, Options{})
	for path, item := range serve(t, stub{}, Options{}).document().Paths.Map() {
		for method, op := range item.Operations() {
			call := method + " " + placeholder.ReplaceAllString(path, "x")
			rule, ok := rules[call]
			delete(rules, call)
			if !ok {
				equal(t, needsToken(path), false)
				continue
			}
			var roles []string
			for token := range strings.FieldsSeq(see + " none") {
				got := n.do(call, "{}", "Authorization", "Bearer "+token)
				if !strings.Contains(" "+rule.tokens+" ", " "+token+" ") {
					got.fails(403, "forbidden", fmt.Sprint("may not ", op.Extensions["x-torpor-action"]))
					continue
				}
				got.fails(409, "conflict", fmt.Sprint(token, " at ", rule.where))
				if !strings.Contains(token, "@") {
					roles = append(roles, token)
				}
			}
			equal(t, fmt.Sprint(op.Extensions["x-torpor-roles"]), fmt.Sprint(roles))
		}
	}
	equal(t, len(rules), 0)
	n.do("POST /v1/hosts/x/import?region=eu&node=n", "", "Authorization", "Bearer hosts").
		fails(409, "conflict", fmt.Sprint(Place{Worker: true, Region: "eu", Node: "n"}))
}
