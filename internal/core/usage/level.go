package usage

import (
	"cmp"
	"slices"
)

// Reading is a value that is in force from a time until the next reading.
type Reading[T any] struct {
	At    Instant
	Value T
}

// Level is the readings of one quantity, oldest first, with at most one for each hour.
type Level[T any] []Reading[T]

// Read returns a level of one reading.
func Read[T any](at Instant, value T) Level[T] { return Level[T]{{At: at, Value: value}} }

// Before returns the last value that was read before end, or the zero value.
func (l Level[T]) Before(end Instant) (value T) {
	if earlier := l.before(end); len(earlier) > 0 {
		return earlier[len(earlier)-1].Value
	}
	return value
}

// LastRead returns the time of the last reading, or zero.
func (l Level[T]) LastRead() Instant {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)-1].At
}

func (l Level[T]) before(end Instant) Level[T] {
	n, _ := slices.BinarySearchFunc(l, end, func(r Reading[T], end Instant) int { return cmp.Compare(r.At, end) })
	return l[:n:n]
}

// within returns the readings of a span, after the one that is in force at its start.
func (l Level[T]) within(span Span) Level[T] {
	return l.before(span.To)[max(len(l.before(span.From))-1, 0):]
}

// merged keeps the last reading of each hour. Of a run of equal readings it keeps the first, and also the last,
// which ends any late reading that falls between the two. It may change l, and shares no memory with other.
func (l Level[T]) merged(other Level[T], equal func(a, b T) bool) Level[T] {
	if len(other) == 0 {
		return l
	}
	l = append(l, other...)
	slices.SortStableFunc(l, func(a, b Reading[T]) int { return cmp.Compare(a.At, b.At) })
	kept := l[:0]
	for i, r := range l {
		if i+1 < len(l) && l[i+1].At.Hour() == r.At.Hour() {
			continue
		}
		if n := len(kept); n >= 2 && equal(kept[n-1].Value, r.Value) && equal(kept[n-2].Value, r.Value) {
			kept = kept[:n-1]
		}
		kept = append(kept, r)
	}
	return kept
}

// bounded drops the readings between the first limit-1 and the last.
func (l Level[T]) bounded(limit int) Level[T] {
	if len(l) <= limit {
		return l
	}
	return append(l[:limit-1], l[len(l)-1])
}
