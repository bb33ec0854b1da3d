package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"torpor/internal/core/usage"
	"torpor/internal/storage/store"
	"torpor/messages/stored"
)

const (
	// maxFolded bounds the batches of one fold, and so its memory.
	maxFolded = 2000
	// retiredFor is how long a table outlasts its last index, for the reports that read it.
	retiredFor = usage.OneHour
)

// ErrOvertaken says that a later fold has begun, and will do the work.
var ErrOvertaken = errors.New("another fold has begun")

// Fold merges batches into the tables, and removes what is too old at sure, a time that has surely come.
// It writes nothing if nothing is due. It may be interrupted anywhere, and may run on several nodes at once.
//
// A fold writes its marker, and only then looks for the index to build on. It writes its own index,
// finds no later marker, and only then deletes. So every later fold builds on an index whose inputs were deleted.
func (l *Ledger) Fold(ctx context.Context, now, sure usage.Instant) error {
	listed, err := l.listFolds(ctx)
	if err != nil {
		return err
	}
	due, err := l.foldIsDue(ctx, listed, sure)
	if err != nil || !due {
		return err
	}
	f := &fold{Ledger: l, id: listed.nextID(), now: now, sure: min(sure, now)}
	if err := l.store.Put(ctx, indexPrefix+f.id+begunSuffix, nil); err != nil {
		return err
	}
	listed, err = f.stillLatest(ctx)
	if err != nil {
		return err
	}
	base := listed.finished()
	batches, err := f.build(ctx, base)
	if err != nil {
		return err
	}
	listed, err = f.stillLatest(ctx)
	if err != nil {
		return err
	}
	return f.sweep(ctx, batches, listed, base)
}

func (l *Ledger) foldIsDue(ctx context.Context, listed folds, sure usage.Instant) (bool, error) {
	for _, err := range l.store.List(ctx, batchesPrefix, "") {
		return true, err
	}
	index, err := l.readIndex(ctx, listed.finished())
	if err != nil {
		return false, err
	}
	for _, at := range index.Retired {
		if sure-usage.Instant(at) > retiredFor {
			return true, nil
		}
	}
	return len(index.Months) > 0 && usage.Instant(index.Months[0].Start) < usage.KeptFrom(sure), nil
}

// fold is one run of Fold.
type fold struct {
	*Ledger
	id        string
	now, sure usage.Instant
	index     *stored.UsageIndex
}

func (f *fold) stillLatest(ctx context.Context) (folds, error) {
	listed, err := f.listFolds(ctx)
	if err == nil && listed.latest() != f.id {
		err = ErrOvertaken
	}
	return listed, err
}

// build writes the fold's tables and its index, and returns the keys of the batches that the index contains.
func (f *fold) build(ctx context.Context, base string) (batches []string, err error) {
	f.index, err = f.readIndex(ctx, base)
	if err != nil {
		return nil, err
	}
	batches, err = store.Keys(ctx, f.store, batchesPrefix)
	if err != nil {
		return nil, err
	}
	batches = batches[:min(len(batches), maxFolded)]
	u, err := f.readUnfolded(ctx, f.index, batches, f.now)
	if err != nil {
		return nil, err
	}
	maps.Copy(f.index.Writers, u.writers)
	f.index.Gaps = append(f.index.Gaps, u.gaps...)
	if err := f.addToMonths(ctx, u.records.Sorted()); err != nil {
		return nil, err
	}
	f.expire()
	return batches, f.writeIndex(ctx, f.id, f.index)
}

func (f *fold) expire() {
	oldest := int64(usage.KeptFrom(f.sure))
	for f.index.Months[0].Start < oldest {
		f.retire(f.index.Months[0].Tables)
		f.index.Months = f.index.Months[1:]
	}
	f.index.Gaps = slices.DeleteFunc(f.index.Gaps, func(gap *stored.UsageGap) bool { return gap.To <= oldest })
	maps.DeleteFunc(f.index.Writers, func(_ string, w *stored.UsageWriter) bool { return w.At < oldest })
	maps.DeleteFunc(f.index.Retired, func(_ string, at int64) bool { return f.sure-usage.Instant(at) > retiredFor })
}

func (f *fold) retire(tables []*stored.UsageTable) {
	for _, table := range tables {
		f.index.Retired[table.Id] = int64(f.now)
	}
}

// sweep deletes the batches that were folded, the tables that the index does not name, and the folds before base.
func (f *fold) sweep(ctx context.Context, garbage []string, listed folds, base string) error {
	named := maps.Clone(f.index.Retired)
	for _, month := range f.index.Months {
		for _, table := range month.Tables {
			named[table.Id] = 0
		}
	}
	chunks, err := store.Keys(ctx, f.store, tablesPrefix)
	if err != nil {
		return err
	}
	for _, key := range chunks {
		table, _, _ := strings.Cut(strings.TrimPrefix(key, tablesPrefix), "/")
		// A table's id begins with that of its fold, and a later fold may be writing now.
		if _, kept := named[table]; !kept && table < f.id {
			garbage = append(garbage, key)
		}
	}
	for _, key := range listed {
		if foldOf(key) < base {
			garbage = append(garbage, key)
		}
	}
	return f.store.Delete(ctx, garbage...)
}
