package ledger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"torpor/internal/core/usage"
	"torpor/messages/stored"
)

// addToMonths gives each month its part of the records. The index has the present month afterwards.
func (f *fold) addToMonths(ctx context.Context, records []*usage.Record) error {
	starts := map[usage.Instant]bool{f.now.Month().From: true}
	for _, r := range records {
		for _, at := range r.Times() {
			starts[at.Month().From] = true
		}
	}
	if oldest := usage.KeptFrom(f.sure); len(f.index.Months) > 0 && usage.Instant(f.index.Months[0].Start) < oldest {
		// A month in which nothing was folded has no tables, and takes its levels from the one that is about to expire.
		starts[oldest] = true
	}
	for _, start := range slices.Sorted(maps.Keys(starts)) {
		if err := f.openMonth(ctx, start.Month()); err != nil {
			return err
		}
	}
	for _, month := range f.index.Months {
		if err := f.addToMonth(ctx, month, records); err != nil {
			return err
		}
	}
	return nil
}

// openMonth adds a month that the index lacks. Its first table carries on the levels of the hosts that have not ended.
func (f *fold) openMonth(ctx context.Context, span usage.Span) error {
	i, found := slices.BinarySearchFunc(f.index.Months, span.From, func(m *stored.UsageMonth, start usage.Instant) int {
		return cmp.Compare(usage.Instant(m.Start), start)
	})
	if found {
		return nil
	}
	month := &stored.UsageMonth{Start: int64(span.From)}
	f.index.Months = slices.Insert(f.index.Months, i, month)
	if i == 0 {
		return nil
	}
	carried := pick(usage.Merge(f.read(ctx, f.index.Months[i-1].Tables, span)...), func(r usage.Record) usage.Record {
		if r.EndedBefore(span.From) {
			return usage.Record{}
		}
		return r.Within(span)
	})
	return f.appendTable(ctx, month, "carried", carried)
}

// addToMonth writes one table, of the new records and of the month's last tables that are not much larger.
// So a month has few tables, and a record is rewritten few times. A month that is over becomes one table.
func (f *fold) addToMonth(ctx context.Context, month *stored.UsageMonth, records []*usage.Record) error {
	span := usage.Instant(month.Start).Month()
	added := pick(usage.Each(records), func(r usage.Record) usage.Record { return r.Within(span) })
	var size int64
	err := cut(added, func(data []byte, _ *stored.UsageChunk) error {
		size += int64(len(data))
		return nil
	})
	over := f.now > span.To+usage.OneDay
	if err != nil || size == 0 && (!over || len(month.Tables) <= 1) {
		return err
	}
	kept := len(month.Tables)
	for kept > 0 && (over || month.Tables[kept-1].Bytes <= max(2*size, chunkBytes)) {
		kept--
		size += month.Tables[kept].Bytes
	}
	merged := month.Tables[kept:]
	f.retire(merged)
	month.Tables = slices.Clip(month.Tables[:kept])
	return f.appendTable(ctx, month, "merged", usage.Merge(append(f.read(ctx, merged, span), added)...))
}

// read notes a chunk that is lost as a gap in a span, so that one damaged object does not stop all folds.
func (f *fold) read(ctx context.Context, tables []*stored.UsageTable, span usage.Span) (sources []usage.Records) {
	lost := func(key string) { f.index.Gaps = append(f.index.Gaps, gapOf(span, key)) }
	for _, table := range tables {
		sources = append(sources, f.readTable(ctx, table, "", lost))
	}
	return sources
}

func (f *fold) appendTable(ctx context.Context, month *stored.UsageMonth, kind string, records usage.Records) error {
	id := fmt.Sprintf("%s-%s-%s", f.id, usage.Instant(month.Start).Time().Format("2006-01"), kind)
	table, err := f.writeTable(ctx, id, records)
	if table.Bytes > 0 {
		month.Tables = append(month.Tables, table)
	}
	return err
}
