package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"torpor/internal/core/usage"
	"torpor/internal/storage/store"
	"torpor/messages/stored"
)

// View is the ledger with every batch that was stored before Open. It can be read for an hour, by one goroutine at a time.
type View struct {
	ledger   *Ledger
	index    *stored.UsageIndex
	unfolded []*usage.Record
	gaps     []*stored.UsageGap
	writers  []string
}

// Open reads the newest index, and the batches that it lacks.
func (l *Ledger) Open(ctx context.Context, now usage.Instant) (*View, error) {
	for {
		// The batches are listed first: one that is gone by then is in the index that is found next.
		batches, err := store.Keys(ctx, l.store, batchesPrefix)
		if err != nil {
			return nil, err
		}
		before, err := l.listFolds(ctx)
		if err != nil {
			return nil, err
		}
		view, err := l.openAt(ctx, before.finished(), batches, now)
		lacksSomething := errors.Is(err, store.ErrNotFound) || err == nil && len(view.gaps) > len(view.index.Gaps)
		if !lacksSomething {
			return view, err
		}
		// A fold may have removed it meanwhile.
		after, listErr := l.listFolds(ctx)
		if listErr != nil || after.finished() == before.finished() {
			return view, errors.Join(err, listErr)
		}
	}
}

func (l *Ledger) openAt(ctx context.Context, id string, batches []string, now usage.Instant) (*View, error) {
	index, err := l.readIndex(ctx, id)
	if err != nil {
		return nil, err
	}
	u, err := l.readUnfolded(ctx, index, batches, now)
	if err != nil {
		return nil, err
	}
	writers := slices.AppendSeq(slices.Collect(maps.Keys(index.Writers)), maps.Keys(u.writers))
	return &View{writers: writers, ledger: l, index: index, unfolded: u.records.Sorted(), gaps: slices.Concat(index.Gaps, u.gaps)}, nil
}

// Began returns when the ledger's first writer began, if that is before latest.
func (v *View) Began(latest usage.Instant) usage.Instant {
	for _, writer := range v.writers {
		latest = min(latest, beginningOf(writer))
	}
	return latest
}

// Records yields at least what a report on a span needs of the hosts with a name, or with "" of all.
func (v *View) Records(ctx context.Context, span usage.Span, name string) usage.Records {
	var sources []usage.Records
	for i, month := range v.index.Months {
		// A month begins with the levels that the one before it ended on, so no earlier month is needed.
		superseded := i+1 < len(v.index.Months) && usage.Instant(v.index.Months[i+1].Start) <= span.From
		if superseded || usage.Instant(month.Start) >= span.To {
			continue
		}
		lost := func(key string) { v.gaps = append(v.gaps, gapOf(span, key)) }
		for _, table := range month.Tables {
			sources = append(sources, v.ledger.readTable(ctx, table, name, lost))
		}
	}
	unfolded := v.unfolded
	if name != "" {
		unfolded = slices.DeleteFunc(slices.Clone(unfolded), func(r *usage.Record) bool { return r.Name != name })
	}
	return usage.Merge(append(sources, usage.Each(unfolded))...)
}

func gapOf(span usage.Span, key string) *stored.UsageGap {
	return &stored.UsageGap{From: int64(span.From), To: int64(span.To), Key: key}
}

// Gaps says what is known to be missing from a span. Records can add to that.
func (v *View) Gaps(span usage.Span) (notes []string) {
	for _, gap := range v.gaps {
		if from, to := usage.Instant(gap.From), usage.Instant(gap.To); span.Overlaps(usage.Span{From: from, To: to}) {
			notes = append(notes, fmt.Sprintf("%s is missing from the store or damaged, so some usage between %s and %s is lacking",
				gap.Key, from.Time().Format(time.RFC3339), to.Time().Format(time.RFC3339)))
		}
	}
	return notes
}
