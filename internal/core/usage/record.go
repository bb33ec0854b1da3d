// Package usage is the arithmetic of what hosts have used. Counts add up by the hour, and of two
// readings of a level the later one counts, so records can be added in any order and grouping.
package usage

import (
	"cmp"
	"slices"

	"torpor/internal/core/claim"
)

// Host is one life of a hostname. Created is zero if the node that counted did not know it.
type Host struct {
	Name, Incarnation, App string
	Created                Instant
	// AccountCreated is set for a host that was seen in an account younger than itself, as an adopted one can be.
	AccountCreated Instant
}

// HostOf returns the life that c describes.
func HostOf(c *claim.Claim) Host {
	return Host{Name: c.Name, Incarnation: c.Incarnation, App: c.App, Created: max(At(c.CreatedAt), 0)}
}

// Compare orders hosts by name, and then by incarnation.
func (h Host) Compare(other Host) int {
	return cmp.Or(cmp.Compare(h.Name, other.Name), cmp.Compare(h.Incarnation, other.Incarnation))
}

// Counts is what adds up over time.
type Counts struct {
	Requests, BytesIn, BytesOut               int64
	AwakeMillis, CPUMicros, MemoryByteSeconds int64
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Requests += other.Requests
	c.BytesIn += other.BytesIn
	c.BytesOut += other.BytesOut
	c.AwakeMillis += other.AwakeMillis
	c.CPUMicros += other.CPUMicros
	c.MemoryByteSeconds += other.MemoryByteSeconds
}

// Hour is the counts of the hour that begins at Start.
type Hour struct {
	Start Instant
	Counts
}

// Record is some or all of what one host has used.
type Record struct {
	Host
	// Measured is the host's position when Stored was last read.
	Measured claim.Position
	// Hours is oldest first, with no hour twice.
	Hours        []Hour
	Data, Stored Level[int64]
	Deleted      Level[bool]
	Labels       Level[claim.Labels]
}

func same[T comparable](a, b T) bool { return a == b }

// Add adds another record of the same host to r, which shares no list of other's afterwards.
func (r *Record) Add(other Record) {
	r.Name, r.Incarnation, r.App = other.Name, other.Incarnation, other.App
	r.Created = max(r.Created, other.Created)
	r.AccountCreated = max(r.AccountCreated, other.AccountCreated)
	if Behind(r.Measured, other.Measured) {
		r.Measured = other.Measured
	}
	for _, hour := range other.Hours {
		i, found := r.findHour(hour.Start)
		if !found {
			r.Hours = slices.Insert(r.Hours, i, Hour{Start: hour.Start})
		}
		r.Hours[i].Add(hour.Counts)
	}
	r.Data = r.Data.merged(other.Data, same)
	r.Stored = r.Stored.merged(other.Stored, same)
	r.Deleted = r.Deleted.merged(other.Deleted, same)
	r.Labels = r.Labels.merged(other.Labels, slices.Equal)
}

// Behind reports whether the position a comes before b.
func Behind(a, b claim.Position) bool {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Round, b.Round)) < 0
}

func (r *Record) findHour(start Instant) (index int, found bool) {
	return slices.BinarySearchFunc(r.Hours, start, func(h Hour, start Instant) int { return cmp.Compare(h.Start, start) })
}

func (r *Record) hoursIn(span Span) []Hour {
	first, _ := r.findHour(span.From)
	end, _ := r.findHour(span.To)
	return r.Hours[first:end:end]
}

// Bound keeps r to a number of hours. Later counts go to the last of them, so no total changes.
func (r *Record) Bound(hours int) {
	for len(r.Hours) > hours {
		r.Hours[hours-1].Add(r.Hours[len(r.Hours)-1].Counts)
		r.Hours = r.Hours[:len(r.Hours)-1]
	}
	r.Data = r.Data.bounded(hours)
	r.Stored = r.Stored.bounded(hours)
	r.Labels = r.Labels.bounded(hours)
}

// Within returns the part of r that a report on a span needs. The two share memory.
func (r *Record) Within(span Span) Record {
	return Record{
		Host: r.Host, Measured: r.Measured, Hours: r.hoursIn(span),
		Data: r.Data.within(span), Stored: r.Stored.within(span), Deleted: r.Deleted.within(span), Labels: r.Labels.within(span),
	}
}

// Times returns the time of each count and reading.
func (r *Record) Times() (times []Instant) {
	for _, hour := range r.Hours {
		times = append(times, hour.Start)
	}
	return slices.Concat(times, timesOf(r.Data), timesOf(r.Stored), timesOf(r.Deleted), timesOf(r.Labels))
}

func timesOf[T any](l Level[T]) (times []Instant) {
	for _, r := range l {
		times = append(times, r.At)
	}
	return times
}

// Empty reports whether r has no count and no reading.
func (r *Record) Empty() bool {
	return len(r.Hours)+len(r.Data)+len(r.Stored)+len(r.Deleted)+len(r.Labels) == 0
}

// EndedBefore reports whether, by a time, the host was deleted and had nothing left in the store.
func (r *Record) EndedBefore(end Instant) bool {
	return r.Deleted.Before(end) && r.Stored.Before(end) == 0
}
