package meter

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/core/usage"
	"torpor/internal/storage/ledger"
)

// Report is the usage of a span, in every region. One goroutine at a time may use it.
type Report struct {
	span usage.Span
	name string
	// state names the hosts that exist, which have a row even if the ledgers know nothing of them.
	state *state.State
	views []*ledger.View
	notes []string
}

// Report has every node store what it has counted, and opens the ledgers. It covers the hosts
// with a name, or with "" all hosts. Only a control node can make one.
func (m *Meter) Report(ctx context.Context, span usage.Span, name string) (*Report, error) {
	now := m.cfg.Cluster.State()
	r := &Report{span: span, name: name, state: now, notes: m.flushAll(ctx, now, flushAsk{Before: int64(span.To), Host: name})}
	regions, began := now.LedgerRegions(), present()
	for _, region := range regions {
		view, err := m.ledgerOf(region).Open(ctx, present())
		if err != nil {
			return nil, coded(err)
		}
		r.views, began = append(r.views, view), view.Began(began)
	}
	r.notes = append(r.notes, lackingLedgers(now, span, began)...)
	return r, nil
}

// flushAll returns a note for each node whose latest usage may not be in the store.
func (m *Meter) flushAll(ctx context.Context, now *state.State, ask flushAsk) []string {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	nodes := slices.Collect(now.Nodes())
	notes := make([]string, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		if node.ID != m.cfg.ID && !now.IsUp(node) {
			notes[i] = fmt.Sprintf("node %s is down, so what it counted last may be lacking; see: torpor node list", node.Name)
			continue
		}
		asking.Go(func() {
			if _, err := flushCall.Call(ctx, m.cfg.Peers, node.ID, ask); err != nil {
				notes[i] = fmt.Sprintf("node %s did not store its latest usage: %v", node.Name, err)
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" })
}

// Records yields a record for each host that lived in the span, and for some that did not.
func (r *Report) Records(ctx context.Context) usage.Records {
	now := present()
	sources := make([]usage.Records, 0, len(r.views)+1)
	for _, view := range r.views {
		sources = append(sources, view.Records(ctx, r.span, r.name))
	}
	sources = append(sources, hostsOf(r.state, r.name, func(c *claim.Claim) usage.Record { return describe(r.state, c, now) }))
	return func(yield func(usage.Record, error) bool) {
		for record, err := range usage.Merge(sources...) {
			if !yield(record, coded(err)) {
				return
			}
		}
	}
}

// Incomplete says what the report lacks. Records can add to that.
func (r *Report) Incomplete() []string {
	notes := slices.Clone(r.notes)
	for _, view := range r.views {
		notes = append(notes, view.Gaps(r.span)...)
	}
	return notes
}

// hostsOf yields a record for the host with a name, or with "" for each host.
func hostsOf(now *state.State, name string, record func(*claim.Claim) usage.Record) usage.Records {
	return func(yield func(usage.Record, error) bool) {
		if name != "" {
			if c, found := now.Claim(name); found {
				yield(record(c), nil)
			}
			return
		}
		for c := range now.Claims("") {
			if !yield(record(c), nil) {
				return
			}
		}
	}
}

// coded gives a store's error the code that users see.
func coded(err error) error {
	if err != nil && fault.CodeOf(err) == fault.Internal {
		return fault.New(fault.StoreUnavailable, "%w", err)
	}
	return err
}
