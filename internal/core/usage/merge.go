package usage

import (
	"iter"
	"maps"
	"slices"
)

// Records yields records in the order of Host.Compare, one for each host. It ends at the first error.
type Records = iter.Seq2[Record, error]

// Set has one record for each host, by incarnation.
type Set map[string]*Record

// Add adds r to its host's record, and returns that.
func (s Set) Add(r Record) *Record {
	sum := s[r.Incarnation]
	if sum == nil {
		sum = new(Record)
		s[r.Incarnation] = sum
	}
	sum.Add(r)
	return sum
}

// Sorted returns the records in the order of Host.Compare.
func (s Set) Sorted() []*Record {
	return slices.SortedFunc(maps.Values(s), func(a, b *Record) int { return a.Compare(b.Host) })
}

// Each yields sorted records.
func Each(sorted []*Record) Records {
	return func(yield func(Record, error) bool) {
		for _, r := range sorted {
			if !yield(*r, nil) {
				return
			}
		}
	}
}

// Merge adds up the records of each host, and keeps only one record of each source in memory.
func Merge(sources ...Records) Records {
	return func(yield func(Record, error) bool) {
		cursors := make([]cursor, len(sources))
		for i, source := range sources {
			next, stop := iter.Pull2(source)
			defer stop()
			cursors[i].next = next
			cursors[i].advance()
		}
		for {
			first, err := least(cursors)
			if err != nil {
				yield(Record{}, err)
				return
			}
			if first == nil || !yield(take(cursors, first.Host), nil) {
				return
			}
		}
	}
}

// cursor is a source with its next record read.
type cursor struct {
	next   func() (Record, error, bool)
	record Record
	err    error
	valid  bool
}

func (c *cursor) advance() { c.record, c.err, c.valid = c.next() }

// least returns nil once every source has ended.
func least(cursors []cursor) (first *Record, err error) {
	for i := range cursors {
		c := &cursors[i]
		if c.err != nil {
			return nil, c.err
		}
		if c.valid && (first == nil || c.record.Compare(first.Host) < 0) {
			first = &c.record
		}
	}
	return first, nil
}

func take(cursors []cursor, host Host) (sum Record) {
	for i := range cursors {
		if c := &cursors[i]; c.valid && c.record.Compare(host) == 0 {
			sum.Add(c.record)
			c.advance()
		}
	}
	return sum
}
