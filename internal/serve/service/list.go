package service

import (
	"context"
	"iter"
	"slices"
	"strings"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// Hosts implements api.Backend.
func (s *Service) Hosts(ctx context.Context, query wire.HostQuery) (page wire.HostPage, err error) {
	now := s.Cluster.State()
	if query.App != "" {
		app, err := findApp(ctx, now, query.App)
		if err != nil {
			return page, err
		}
		query.App = app.Name
	}
	if _, err := now.FindNode(query.Node); query.Node != "" && err != nil {
		return page, err
	}
	if query.State != "" && query.State != wire.Closed && !slices.Contains(countedStates, query.State) {
		return page, fault.New(fault.Invalid, "%.40q is not a state to list by; these are: %s, %s", query.State, strings.Join(countedStates, ", "), wire.Closed)
	}
	if err := claim.Selector(query.Labels).Check(); err != nil {
		return page, err
	}
	var picked []*claim.Claim
	for c := range s.matching(ctx, now, query) {
		if count := len(picked); count > 0 && count == query.Limit {
			page.Next = picked[count-1].Name
			break
		}
		picked = append(picked, c)
	}
	// A mistyped word must not read as "all is well". A word that some host has is accepted, since a newer node may know more.
	if known := problemWords(); len(picked) == 0 && query.Problem != "" && !slices.Contains(known, query.Problem) {
		return page, fault.New(fault.Invalid, "%.40q is not a problem to list by; these are: %s", query.Problem, strings.Join(known, ", "))
	}
	page.Hosts = s.views(ctx, picked)
	return page, nil
}

// matching starts from the narrowest source that the query allows, and checks all of the query on what that yields.
func (s *Service) matching(ctx context.Context, now *state.State, query wire.HostQuery) iter.Seq[*claim.Claim] {
	grant, named := grantOf(ctx), names.Search(query.Search)
	fits := func(is condition) bool {
		anyProblem := query.Problem == wire.AnyProblem && is.problem != ""
		inState := allows(query.State, is.state) || query.State == wire.Closed && is.closed()
		return inState && (allows(query.Problem, is.problem) || anyProblem)
	}
	var taken census
	claims := now.Claims(query.After)
	switch {
	case query.State != "" || query.Problem != "":
		taken = s.census(ctx, now)
		claims = taken.candidates(now, query.After, fits)
	case query.Search != "":
		claims = now.Named(query.After, named)
	case query.App != "":
		claims = now.ClaimsOf(query.App, query.After)
	}
	return func(yield func(*claim.Claim) bool) {
		for c := range claims {
			placed := allows(query.App, c.App) && allows(query.Node, c.Holder.Node) && grant.ReachesApp(c.App)
			if !placed || !claim.Selector(query.Labels).Matches(c.Labels) {
				continue
			}
			found := named(c.Name) || slices.ContainsFunc(c.Aliases, named)
			if found && fits(taken.of(c)) && !yield(c) {
				return
			}
		}
	}
}

// allows reports whether a filter, which may be empty, lets a value through.
func allows(filter, value string) bool { return filter == "" || filter == value }
