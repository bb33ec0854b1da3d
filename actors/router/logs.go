package router

import (
	"context"
	"slices"
	"sync"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
)

// AppLine is a line of one of an app's hosts, or else news of a node.
type AppLine struct {
	hostlog.HostLine
	Node string
	// News is empty for a host's line.
	News NodeNews
}

// NodeNews says whether a node's lines are there.
type NodeNews int

// The kinds of news.
const (
	NodeSilent NodeNews = iota + 1
	NodeTooOld
	// NodeBack follows one of the others. The lines that the node has kept meanwhile come next.
	NodeBack
)

// logBatch is how many merged lines are emitted at once.
const logBatch = 256

// ReadLogs emits the kept lines of an app's hosts on all nodes, merged by time, in at least one call.
// If the query follows, it then emits new lines as they arrive, until ctx ends. It wakes nothing.
// Workers send their lines only to a control node.
func (r *Router) ReadLogs(ctx context.Context, app string, q hostlog.Query, emit func([]AppLine) error) error {
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	fresh, known := make(chan []AppLine), map[string]bool{}
	// A follower listens to every worker, so that it is there before a host arrives.
	readNewNodes := func(q hostlog.Query, merged bool) (readers []*nodeLogs) {
		now := r.cluster.State()
		for node := range now.Nodes() {
			if known[node.ID] || !node.Is(state.Worker) {
				continue
			}
			if !q.Follow && !holdsHostOf(now, node.Name, app) {
				continue
			}
			known[node.ID] = true
			reader := &nodeLogs{router: r, node: node, app: app, query: q, fresh: fresh}
			if merged {
				reader.kept = make(chan keptPart)
			}
			reading.Go(func() { reader.run(ctx) })
			readers = append(readers, reader)
		}
		return readers
	}
	changed := r.cluster.Changed()
	err := mergeKept(readNewNodes(q, true), q.Tail, emit)
	for err == nil && q.Follow {
		select {
		case lines := <-fresh:
			err = emit(lines)
		case <-changed:
			changed = r.cluster.Changed()
			// All that a new node has is new.
			readNewNodes(hostlog.Query{Follow: true}, false)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

func holdsHostOf(now *state.State, node, app string) bool {
	if now.HostCountOn(node) == 0 {
		return false
	}
	for c := range now.ClaimsOf(app, "") {
		if c.Holder.Node == node {
			return true
		}
	}
	return false
}

// keptPart is a part of one node's kept lines.
type keptPart struct {
	lines []AppLine
	// count is as in hostlog.Batch.
	count int
}

// keptLines is the rest of one node's kept lines.
type keptLines struct {
	parts <-chan keptPart
	lines []AppLine
}

// mergeKept emits the newest tail lines of all nodes, or all for a tail of zero. Each node
// sends its own tail and first says how long that is, so the surplus can be skipped as it arrives.
func mergeKept(readers []*nodeLogs, tail int, emit func([]AppLine) error) error {
	var nodes []*keptLines
	surplus := -tail
	for _, reader := range readers {
		first := <-reader.kept
		surplus += first.count
		nodes = append(nodes, &keptLines{parts: reader.kept, lines: first.lines})
	}
	var batch []AppLine
	for {
		nodes = slices.DeleteFunc(nodes, (*keptLines).ended)
		if len(nodes) == 0 {
			return emit(batch)
		}
		oldest := slices.MinFunc(nodes, func(a, b *keptLines) int { return a.next().Compare(b.next()) })
		line := oldest.lines[0]
		oldest.lines = oldest.lines[1:]
		if surplus > 0 && line.News == 0 {
			surplus--
			continue
		}
		batch = append(batch, line)
		if len(batch) < logBatch {
			continue
		}
		if err := emit(batch); err != nil {
			return err
		}
		batch = nil
	}
}

// ended waits for the node's next line.
func (k *keptLines) ended() bool {
	for len(k.lines) == 0 {
		part, more := <-k.parts
		if !more {
			return true
		}
		k.lines = part.lines
	}
	return false
}

func (k *keptLines) next() time.Time { return k.lines[0].Time }
