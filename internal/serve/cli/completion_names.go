package cli

import (
	"cmp"
	"context"

	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// lister returns at least the names that start with what has been typed.
type lister func(ctx context.Context, node *client.Client, typed string) ([]string, error)

// hostNames asks for one page, so a Tab costs the same however many hosts there are.
func hostNames(ctx context.Context, node *client.Client, typed string) ([]string, error) {
	query := wire.HostQuery{Search: typed, Limit: wire.MaxPage}
	if last := len(typed) - 1; last >= 0 {
		// This sorts just before typed, as no hostname has a character above the tilde.
		query.After = typed[:last] + string(rune(typed[last]-1)) + "~"
	}
	page, err := node.Hosts(ctx, query)
	names := startingWith(typed, namesOf(page.Hosts, func(h wire.Host) string { return h.Name }))
	if page.Next != "" && len(names) == len(page.Hosts) {
		// Given only some, a shell would fill in letters that the others do not share.
		return nil, err
	}
	return names, err
}

func appNames(ctx context.Context, node *client.Client, _ string) ([]string, error) {
	apps, err := node.Apps(ctx)
	return namesOf(apps, func(a wire.App) string { return a.Name }), err
}

func nodeNames(ctx context.Context, node *client.Client, _ string) ([]string, error) {
	list, err := node.Nodes(ctx)
	return namesOf(list.Nodes, func(m wire.Member) string { return m.Name }), err
}

func regionNames(ctx context.Context, node *client.Client, _ string) ([]string, error) {
	regions, err := node.Regions(ctx)
	return namesOf(regions, func(r wire.Region) string { return r.Name }), err
}

func accountNames(ctx context.Context, node *client.Client, _ string) ([]string, error) {
	accounts, err := node.Accounts(ctx)
	return namesOf(accounts, func(a wire.Account) string { return a.Name }), err
}

func tokenNames(ctx context.Context, node *client.Client, _ string) ([]string, error) {
	tokens, err := node.Tokens(ctx)
	return namesOf(tokens, func(t wire.Token) string { return cmp.Or(t.Name, t.ID) }), err
}

func operationIDs(ctx context.Context, node *client.Client, _ string) ([]string, error) {
	ops, err := node.Operations(ctx, wire.OperationQuery{})
	return namesOf(ops, func(op wire.Operation) string { return op.ID }), err
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}
