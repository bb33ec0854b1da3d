package usage

import (
	"time"

	"torpor/internal/core/fault"
)

// Kept is the least time for which usage is kept. It goes a calendar month at a time.
const Kept = 400 * 24 * time.Hour

// Instant is a time in Unix milliseconds.
type Instant int64

// The steps in which a host's usage can be given.
const (
	OneHour Instant = 3600 * 1000
	OneDay          = 24 * OneHour
)

// At returns the Instant of t.
func At(t time.Time) Instant { return Instant(t.UnixMilli()) }

// Time returns i in UTC.
func (i Instant) Time() time.Time { return time.UnixMilli(int64(i)).UTC() }

// Hour returns the start of the hour that contains i.
func (i Instant) Hour() Instant { return i - i%OneHour }

// Month returns the calendar month, in UTC, that contains i.
func (i Instant) Month() Span {
	year, month, _ := i.Time().Date()
	start := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return Span{From: At(start), To: At(start.AddDate(0, 1, 0))}
}

// KeptFrom returns the start of the oldest month that is kept at now.
func KeptFrom(now Instant) Instant { return At(now.Time().Add(-Kept)).Month().From }

// Span is the time from From up to, and without, To.
type Span struct{ From, To Instant }

// Contains reports whether i lies in s.
func (s Span) Contains(i Instant) bool { return s.From <= i && i < s.To }

// Overlaps reports whether the spans have any time in common.
func (s Span) Overlaps(other Span) bool { return s.From < other.To && other.From < s.To }

// Steps cuts s into pieces of a length, counted from its start. It leaves out those that begin after now.
func (s Span) Steps(length, now Instant) (steps []Span) {
	for from := s.From; from < s.To && from <= now; from += length {
		steps = append(steps, Span{From: from, To: min(from+length, s.To)})
	}
	return steps
}

// ParseSpan reads a month such as 2030-01, or two times that are each RFC 3339 or a date. It widens the span to whole hours.
// Without to the span ends with the present hour, and without from it begins with the month in which it ends.
func ParseSpan(month, from, to string, now Instant) (span Span, err error) {
	if month == "" {
		span, err = parseEnds(from, to, now)
	} else if from != "" || to != "" {
		err = fault.New(fault.Invalid, "give a month, or from and to, not both")
	} else {
		span, err = parseMonth(month)
	}
	if oldest := KeptFrom(now); err == nil && span.From < oldest {
		err = fault.New(fault.Invalid, "usage is kept for 400 days, so a span cannot begin before %s", oldest.Time().Format(time.DateOnly))
	}
	return span, err
}

func parseMonth(text string) (Span, error) {
	start, err := time.Parse("2006-01", text)
	if err != nil {
		return Span{}, fault.New(fault.Invalid, "month must be a year and a month such as 2030-01, not %.40q", text)
	}
	return At(start).Month(), nil
}

func parseEnds(from, to string, now Instant) (Span, error) {
	end, err := parseInstant("to", to, now+1)
	if err != nil {
		return Span{}, err
	}
	start, err := parseInstant("from", from, (end - 1).Month().From)
	if err != nil {
		return Span{}, err
	}
	if start >= end {
		return Span{}, fault.New(fault.Invalid, "the span is empty: from must be before to, which is now by default")
	}
	return Span{From: start.Hour(), To: (end + OneHour - 1).Hour()}, nil
}

func parseInstant(name, text string, byDefault Instant) (Instant, error) {
	if text == "" {
		return byDefault, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return At(t), nil
		}
	}
	return 0, fault.New(fault.Invalid, "%s must be a date such as 2030-01-02, or an RFC 3339 time such as 2030-01-02T15:00:00Z with any + sent as %%2B, not %.40q", name, text)
}
