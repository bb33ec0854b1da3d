package usage

import (
	"slices"

	"torpor/internal/core/claim"
)

// Total is what a host used in a span, with its sizes at the end of the span.
type Total struct {
	Counts
	DataBytes, StoredBytes int64
}

// Total sums up a span.
func (r *Record) Total(span Span) (total Total) {
	for _, hour := range r.hoursIn(span) {
		total.Add(hour.Counts)
	}
	if !r.Deleted.Before(span.To) {
		total.DataBytes = r.Data.Before(span.To)
	}
	total.StoredBytes = r.Stored.Before(span.To)
	return total
}

// LivedIn reports whether the host belongs in a report on a span.
func (r *Record) LivedIn(span Span) bool {
	// A host that was deleted just before the span may have its stored bytes measured only within it.
	ended := r.EndedBefore(span.From) && r.Stored.Before(span.To) == 0
	return len(r.hoursIn(span)) > 0 || r.Created < span.To && !ended
}

// LabelsBefore returns the labels that the host had at a time. If none were read by then, it returns the first that were.
func (r *Record) LabelsBefore(end Instant) claim.Labels {
	if len(r.Labels) == 0 {
		return nil
	}
	return r.Labels.Before(max(end, r.Labels[0].At+1))
}

// DeletedAt returns when the host was deleted, or zero if it still existed at end.
func (r *Record) DeletedAt(end Instant) (at Instant) {
	for _, reading := range slices.Backward(r.Deleted.before(end)) {
		if !reading.Value {
			break
		}
		at = reading.At
	}
	return at
}
