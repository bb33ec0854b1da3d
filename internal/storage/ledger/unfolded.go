package ledger

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"torpor/internal/core/usage"
	"torpor/messages/stored"
)

const parallelReads = 16

// unfolded is the sum of the batches that an index does not contain.
type unfolded struct {
	mu      sync.Mutex
	records usage.Set
	// writers says how far each writer's batches were read.
	writers map[string]*stored.UsageWriter
	gaps    []*stored.UsageGap
}

// readUnfolded reads those of the listed batches that index lacks.
func (l *Ledger) readUnfolded(ctx context.Context, index *stored.UsageIndex, keys []string, now usage.Instant) (*unfolded, error) {
	numbers := map[string][]uint64{}
	for _, key := range keys {
		if writer, number := parseBatchKey(key); number > index.Writers[writer].GetNumber() {
			numbers[writer] = append(numbers[writer], number)
		}
	}
	u := &unfolded{records: usage.Set{}, writers: map[string]*stored.UsageWriter{}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for writer, listed := range numbers {
		folded := index.Writers[writer]
		read := &stored.UsageWriter{Number: folded.GetNumber(), At: max(folded.GetAt(), int64(beginningOf(writer)))}
		u.writers[writer] = read
		group.Go(func() error { return l.readWriter(ctx, u, writer, read, listed, now) })
	}
	return u, group.Wait()
}

// readWriter reads batches in order, and advances read. It also asks for those between the listed ones,
// since a listing can miss a batch that is written meanwhile and still show the next.
func (l *Ledger) readWriter(ctx context.Context, u *unfolded, writer string, read *stored.UsageWriter, listed []uint64, now usage.Instant) error {
	var gap *stored.UsageGap
	for _, next := range listed {
		for read.Number < next {
			read.Number++
			key := batchKey(writer, read.Number)
			cutAt, records, err := l.readBatch(ctx, key)
			switch {
			case err == nil && gap != nil:
				gap.To, gap = int64(cutAt)+1, nil
			case err == nil:
			case !isLost(err):
				return err
			case gap == nil:
				gap = &stored.UsageGap{From: int64(usage.Instant(read.At).Hour()), To: int64(now) + 1, Key: key}
				u.addGap(gap)
			}
			if err != nil {
				// The gap covers all up to the next listed batch.
				read.Number = max(read.Number, next-1)
				continue
			}
			read.At = int64(cutAt)
			u.add(records)
		}
	}
	return nil
}

func (u *unfolded) add(records []usage.Record) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, r := range records {
		u.records.Add(r)
	}
}

func (u *unfolded) addGap(gap *stored.UsageGap) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.gaps = append(u.gaps, gap)
}
