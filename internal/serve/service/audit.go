package service

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"strings"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/ident"
	"torpor/internal/serve/wire"
)

const maxDetail = 1024

// tokenText matches API tokens, join tokens and the cluster key. "token revoke" takes the first, and any may be pasted in the wrong place.
var tokenText = regexp.MustCompile(`torpor_[\w-]{40,}`)

// clip makes a caller's text fit to be kept on every node.
func clip(text string, limit int) string {
	text = tokenText.ReplaceAllLiteralString(text, "[token]")
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.Clone(strings.ToValidUTF8(text, "?"))
}

// Record implements api.Backend.
func (s *Service) Record(ctx context.Context, call wire.AuditEntry) (wire.AuditEntry, func(result string)) {
	token := callerOf(ctx)
	account, app, host := s.subject(ctx, call)
	entry := state.AuditEntry{
		Key: ident.New(), Node: s.Self.Name, Time: time.Now(), Action: call.Action,
		Actor: token.Name, TokenID: token.ID(), Scope: token.Grant.Account, From: clip(call.From, maxLabel),
		Account: clip(account, maxLabel), App: clip(app, maxLabel), Host: clip(host, maxLabel),
		Target: clip(call.Target, maxLabel), Detail: clip(call.Detail, maxDetail),
	}
	s.trail.add(entry)
	s.awaitTrail(ctx)
	return auditView(entry), func(result string) {
		entry.Result = result
		s.trail.add(entry)
		s.trail.updateFile()
		s.trail.flushes.Start(s.flushTrail)
	}
}

// subject gives the canonical names of what a call is about, where it has them. The
// call of a confined token stays in its own account, and learns nothing of another's host.
func (s *Service) subject(ctx context.Context, call wire.AuditEntry) (account, app, host string) {
	account, app, host = call.Account, call.App, call.Host
	if name, err := names.Host(host); err == nil {
		host = name
	}
	if c, err := s.find(ctx, host); err == nil && app == "" {
		app = c.App
	}
	if name, err := names.App(app); err == nil {
		app = name
		account, _ = names.SplitApp(name)
	}
	return cmp.Or(grantOf(ctx).Account, account), app, host
}

func auditView(e state.AuditEntry) wire.AuditEntry {
	return wire.AuditEntry{
		ID: e.ID, Time: e.Time, Actor: e.Actor, TokenID: e.TokenID, From: e.From, Node: e.Node, Action: e.Action,
		Account: e.Account, App: names.ShortApp(e.App), Host: e.Host, Target: e.Target, Detail: e.Detail,
		Result: cmp.Or(e.Result, wire.ResultUnfinished),
	}
}

// mayHaveDeleted counts a call whose outcome is unknown. An account that stays is refused as a conflict.
func mayHaveDeleted(e state.AuditEntry, account string) bool {
	return e.Action == "deleteAccount" && e.Target == account && e.Result != string(fault.Conflict)
}

// aboutHost returns the test of a host's trail. A call about a whole app, such as a change of
// its variables, reaches each host that the app has then, though it names none. So does a deploy, whichever it names.
func (s *Service) aboutHost(ctx context.Context, name string) func(state.AuditEntry) bool {
	c, err := s.resolve(ctx, name)
	if err != nil {
		return func(e state.AuditEntry) bool { return allows(name, e.Host) }
	}
	return func(e state.AuditEntry) bool {
		if e.Host == name || e.Host == c.Name {
			return true
		}
		wholeApp := e.Host == "" || e.Action == "deploy"
		return wholeApp && e.App == c.App && !e.Time.Before(c.CreatedAt)
	}
}

// Audit implements api.Backend.
func (s *Service) Audit(ctx context.Context, query wire.AuditQuery) (page wire.AuditPage, err error) {
	if query.Host != "" {
		query.Host, err = names.Host(query.Host)
		if err != nil {
			return page, err
		}
	}
	if query.App != "" {
		query.App, err = appName(ctx, query.App)
		if err != nil {
			return page, err
		}
	}
	s.awaitTrail(ctx)
	grant := grantOf(ctx)
	aboutHost := s.aboutHost(ctx, query.Host)
	action := strings.ToLower(query.Action)
	for e := range s.Cluster.State().Audit(cmp.Or(uint64(query.Before), math.MaxUint64)) {
		if grant.Account != "" && mayHaveDeleted(e, grant.Account) {
			break // what is older belongs to another customer, who had the same name
		}
		if !grant.Reaches(e.Scope) {
			e.TokenID, e.From = "", ""
		}
		byActor := allows(query.Actor, e.Actor) || query.Actor == e.TokenID
		wanted := byActor && aboutHost(e) && allows(query.App, e.App) && strings.Contains(strings.ToLower(e.Action), action)
		if !grant.Reaches(e.Account) || !wanted {
			continue
		}
		if count := len(page.Entries); count > 0 && count == query.Limit {
			page.Next = page.Entries[count-1].ID
			break
		}
		page.Entries = append(page.Entries, auditView(e))
	}
	return page, nil
}
