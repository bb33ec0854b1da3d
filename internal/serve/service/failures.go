package service

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/names"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// rolloutProblemOf returns the problem of a host on which a rollout has failed, until an operator has dealt with that.
func rolloutProblemOf(app state.App, c *claim.Claim) string {
	switch entry, failed := app.Failure(c); {
	case !failed:
		return ""
	case entry.HostOnly:
		return wire.BuildFailed
	}
	return wire.RolloutHalted
}

// haltView returns nil unless a failure has halted a rollout of the app.
func haltView(now *state.State, app state.App) *wire.BookEntry {
	entry, halted := app.Halt()
	if !halted {
		return nil
	}
	view := entryView(now, app, entry)
	return &view
}

// appProblemOf ranks a halt above the failures that are tolerated.
func appProblemOf(now *state.State, app state.App) string {
	if _, halted := app.Halt(); halted {
		return wire.RolloutHalted
	}
	if len(now.FailedHosts(app)) > 0 {
		return wire.BuildFailed
	}
	return ""
}

func bookView(now *state.State, app state.App) (book []wire.BookEntry) {
	for _, entry := range app.Book {
		book = append(book, entryView(now, app, entry))
	}
	return book
}

func entryView(now *state.State, app state.App, entry rollout.Entry) wire.BookEntry {
	account, _ := names.SplitApp(app.Name)
	view := wire.BookEntry{
		Account: account, App: names.ShortApp(app.Name), Build: entry.Build.Content(), Config: entry.Build.Variables(), Host: entry.Host,
		Swap: string(config.SwapHold), Reason: entry.Reason, Attempt: entry.Attempt, PromotedAt: optional(entry.PromotedAt), FailedAt: entry.FailedAt,
		Blames: wire.BlamesBuild, Variables: entry.Variables, HostOnly: entry.HostOnly, RetryReplaces: now.ReplacedByRetry(app, entry.Build).Content(),
		RetryNeedsBuild: !now.Retriable(app, entry.Build),
	}
	if len(entry.Variables) > 0 {
		view.Blames = wire.BlamesVariables
	}
	if entry.Reason == rollout.OverOwnLimit {
		view.Blames = wire.BlamesSettings
	}
	if entry.Overlap {
		view.Swap = string(config.SwapOverlap)
	}
	if c, exists := now.Claim(entry.Host); exists && c.App == app.Name {
		view.HeldDown = now.Start(c, true).Withheld
	}
	return view
}
