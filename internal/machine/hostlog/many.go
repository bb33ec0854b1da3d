package hostlog

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"
)

// batchBytes is the size at which a batch is sent.
const batchBytes = 64 << 10

// Selection is the logs that a reader wants.
type Selection struct {
	// Kept yields the logs whose files are read.
	Kept iter.Seq[Origin]
	// Includes picks among new lines. Every write on the node calls it, so it must be quick.
	Includes func(Origin) bool
}

// Query selects among the lines of many logs.
type Query struct {
	// Tail is how many of the newest lines to begin with. Zero is all that are kept.
	Tail   int
	Follow bool
	// From leaves out the lines before it.
	From time.Time
}

// Batch is a part of the answer to a Query.
type Batch struct {
	Lines []HostLine
	// Count is set in the first batch of a tail, and is the number of its lines in all batches.
	Count int
	// NewFrom is set in the batch that ends the kept lines. No new line is before it.
	NewFrom time.Time
}

// Read sends the kept lines of many logs, merged by time. If the query follows, it then sends
// each new line once, until ctx ends. A notice takes the place of lines that are dropped before their turn.
func (f *Feed) Read(ctx context.Context, logs Selection, q Query, send func(Batch) error) error {
	if !q.Follow {
		return f.sendKept(ctx, logs.Kept, q, f.now(), send)
	}
	w, since := f.follow(logs.Includes)
	defer f.unfollow(w)
	err := f.sendKept(ctx, logs.Kept, q, since, send)
	for err == nil {
		select {
		case <-w.ready:
			err = f.sendNew(ctx, w, send)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (f *Feed) sendKept(ctx context.Context, kept iter.Seq[Origin], q Query, until time.Time, send func(Batch) error) error {
	logs := func(yield func(Origin, time.Time) bool) {
		kept(func(origin Origin) bool { return yield(origin, q.From) })
	}
	report := cutGaps
	if q.Tail > 0 {
		report = noGaps
	}
	m, err := f.merge(ctx, logs, until, report)
	if err != nil {
		return err
	}
	if q.Tail > 0 {
		count, err := m.keepNewest(ctx, q.Tail)
		if err != nil {
			return err
		}
		if err := send(Batch{Count: count}); err != nil {
			return err
		}
	}
	if err := sendLines(m.lines, send); err != nil {
		return err
	}
	return send(Batch{NewFrom: until.Add(tick)})
}

func (f *Feed) sendNew(ctx context.Context, w *follower, send func(Batch) error) error {
	pending, missed, until := f.take(w)
	if err := sendLines(slices.Values(pending), send); err != nil || len(missed) == 0 {
		return err
	}
	m, err := f.merge(ctx, maps.All(missed), until, knownGaps)
	if err != nil {
		return err
	}
	return sendLines(m.lines, send)
}

func sendLines(lines iter.Seq[HostLine], send func(Batch) error) error {
	var batch Batch
	size := 0
	for line := range lines {
		batch.Lines = append(batch.Lines, line)
		size += len(line.Text) + lineOverhead
		if size < batchBytes {
			continue
		}
		if err := send(batch); err != nil {
			return err
		}
		batch, size = Batch{}, 0
	}
	if size == 0 {
		return nil
	}
	return send(batch)
}
