package router

import (
	"context"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
	"torpor/internal/machine/wait"
	"torpor/internal/network/rpc"
)

// logsRetry is the pause before a follower calls a node again.
const logsRetry = 250 * time.Millisecond

// nodeLogs reads one node's part of an app's logs. A follower's call that breaks is made again from where it was.
type nodeLogs struct {
	router *Router
	node   state.Node
	app    string
	// query is that of the next call.
	query hostlog.Query
	// kept takes the lines of the first call up to its last kept one, and is then closed. It is nil if they need no merge.
	kept  chan keptPart
	fresh chan<- []AppLine

	merging bool
	// seen counts the delivered lines whose time is query.From, and repeats those of them that this call has yet to send again.
	seen, repeats int
	// placed is set once query.From is a time of the node's own.
	placed bool
	// delivered is set once the node has sent a line, and missing while it is reported as silent or too old.
	delivered, missing bool
}

func (n *nodeLogs) run(ctx context.Context) {
	n.merging = n.kept != nil
	defer n.endMerging()
	began := time.Now()
	for {
		err := n.call(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		n.reportMissing(ctx, err)
		if n.merging && !n.placed {
			// The other nodes' kept lines are out, so this node's would be out of order.
			n.query.From = began
		}
		n.endMerging()
		n.query.Tail = 0
		if !n.query.Follow || wait.Sleep(ctx, logsRetry) != nil {
			return
		}
		if _, member := n.router.cluster.State().NodeByID(n.node.ID); !member {
			return
		}
	}
}

func (n *nodeLogs) call(ctx context.Context) error {
	self := n.router.mesh.Self().ID
	worthCalling := func(now *state.State) bool {
		node, member := now.NodeByID(n.node.ID)
		return member && (now.IsUp(node) || node.ID == self)
	}
	if !worthCalling(n.router.cluster.State()) {
		return rpc.ErrNoAnswer
	}
	calling, cancel := n.router.cluster.While(ctx, worthCalling)
	defer cancel()
	n.repeats = n.seen
	return logsCall.Call(calling, n.router.peers, n.node.ID, logsAsk{App: n.app, Query: n.query}, func(batch hostlog.Batch) error {
		return n.take(ctx, batch)
	})
}

func (n *nodeLogs) take(ctx context.Context, batch hostlog.Batch) error {
	var lines []AppLine
	if n.missing {
		n.missing = false
		lines = append(lines, n.news(NodeBack))
	}
	for _, line := range batch.Lines {
		if !line.Time.Equal(n.query.From) {
			n.moveTo(line.Time)
		}
		if n.repeats > 0 {
			n.repeats--
			continue
		}
		n.seen++
		n.delivered = true
		lines = append(lines, AppLine{HostLine: line, Node: n.node.Name})
	}
	err := n.deliver(ctx, keptPart{lines: lines, count: batch.Count})
	if !batch.NewFrom.IsZero() {
		n.moveTo(batch.NewFrom)
		n.endMerging()
	}
	return err
}

func (n *nodeLogs) moveTo(at time.Time) {
	n.query.From, n.seen, n.repeats, n.placed = at, 0, 0, true
}

func (n *nodeLogs) deliver(ctx context.Context, part keptPart) error {
	kept, fresh := n.kept, n.fresh
	switch {
	case n.merging:
		fresh = nil
	case len(part.lines) == 0:
		return nil
	default:
		kept = nil
	}
	select {
	case kept <- part:
	case fresh <- part.lines:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (n *nodeLogs) endMerging() {
	if n.merging {
		n.merging = false
		close(n.kept)
	}
}

// reportMissing says nothing of a node that has had no part in the app's logs.
func (n *nodeLogs) reportMissing(ctx context.Context, err error) {
	if n.missing {
		return
	}
	hadPart := !n.query.Follow || n.delivered
	if !hadPart && !holdsHostOf(n.router.cluster.State(), n.node.Name, n.app) {
		return
	}
	n.missing = true
	news := NodeSilent
	// A node refuses a call that it does not know with this code.
	if fault.CodeOf(err) == fault.Conflict {
		news = NodeTooOld
	}
	_ = n.deliver(ctx, keptPart{lines: []AppLine{n.news(news)}}) // it fails only if the reader has gone
}

func (n *nodeLogs) news(news NodeNews) AppLine {
	return AppLine{HostLine: hostlog.HostLine{Time: time.Now().UTC()}, Node: n.node.Name, News: news}
}
