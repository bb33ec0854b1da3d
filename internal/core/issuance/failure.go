package issuance

import (
	"slices"
	"strings"
	"time"
)

const (
	firstPause = 5 * time.Minute
	maxPause   = day
	// limitedPause follows a refusal for a rate limit that names no time.
	limitedPause = time.Hour
	// maxInvalid is how many validations of one name may fail in an hour.
	maxInvalid = 5
	// After manyFailures the pause is a day. The authority forgives one failed validation
	// a day, and bars a name that goes on failing faster, so each attempt then makes only one.
	manyFailures = 10
	// deferral is how soon a name that the budget has put off is considered again, since other attempts may give some back.
	deferral = 5 * time.Minute
	// keepFailure is how long a Failure is kept once nothing tries the name.
	keepFailure = 30 * day
)

// Challenge is a way to prove control of a name, spelled as in ACME.
type Challenge string

// The challenges.
const (
	HTTP Challenge = "http-01"
	ALPN Challenge = "tls-alpn-01"
	DNS  Challenge = "dns-01"
)

// Challenges lists those that the attempt tries, in order.
func (a Attempt) Challenges() []Challenge {
	both := []Challenge{HTTP, ALPN}
	switch {
	case IsWildcard(a.Name):
		return []Challenge{DNS}
	case a.Failure.Count >= manyFailures:
		return []Challenge{both[a.Failure.Count%len(both)]}
	}
	return both
}

// Result is what came of an attempt.
type Result struct {
	// Issued is the new certificate's life, if Error is empty.
	Issued Life
	Error  string
	// Orders is how many orders were made, and Invalid how many of their validations failed.
	Orders, Invalid int
	// Limited is set if the authority refused for a rate limit, and Busy if it is unavailable.
	Limited, Busy bool
	// Limit is the authority's wording of that rate limit. Error is no guide to it, since it can quote what the name's server answered.
	Limit string
	// RetryAfter is the time that the authority named, if any.
	RetryAfter time.Time
}

// notBefore is when the authority takes the next order. No limit of its lasts over a week.
func (r Result) notBefore(now time.Time) time.Time {
	if r.Limited && r.RetryAfter.IsZero() {
		return now.Add(limitedPause)
	}
	return earlier(r.RetryAfter, now.Add(week))
}

// scope is which orders a refusal is about.
type scope int

const (
	oneName scope = iota
	oneDomain
	newOrders
	everything
)

// scope reads Let's Encrypt's wording, since ACME has one type of error for all limits. Other wording pauses the name alone.
func (r Result) scope() scope {
	says := func(words string) bool { return strings.Contains(r.Limit, words) }
	switch {
	case r.Busy:
		return everything
	case !r.Limited, says("exact set"):
		return oneName
	case says("new orders"), says("new registrations"):
		return newOrders
	case says("already issued"):
		return oneDomain
	}
	return oneName
}

// Failure is the back-off of a name whose order failed or was put off. The zero value has none.
type Failure struct {
	Name string `json:"name"`
	// Count is how many attempts in a row have failed, and Error says why the last one failed or was put off.
	Count int       `json:"count"`
	Error string    `json:"error"`
	At    time.Time `json:"at"`
	// Pause is when the back-off ends. The operator can end it sooner.
	Pause time.Time `json:"pause,omitzero"`
	// RetryAfter is the authority's own pause, and Invalid has the times of the latest failed validations.
	// Nothing overrides these two.
	RetryAfter time.Time   `json:"retry_after,omitzero"`
	Invalid    []time.Time `json:"invalid,omitempty"`
}

// NextTry is the earliest time of the name's next attempt. It is not before now.
func (f Failure) NextTry(now time.Time) time.Time {
	waits := []time.Time{f.Pause, f.RetryAfter}
	// The hour must have room for every validation of the attempt.
	room := maxInvalid - len(Attempt{Name: f.Name, Failure: f}.Challenges())
	if len(f.Invalid) > room {
		waits = append(waits, f.Invalid[len(f.Invalid)-room-1].Add(time.Hour))
	}
	next := now
	for _, until := range waits {
		if Ahead(until, now) {
			next = later(next, until)
		}
	}
	return next
}

// Failed returns the name's back-off after the attempt has failed.
func (a Attempt) Failed(result Result, now time.Time) Failure {
	pause := min(firstPause<<min(a.Failure.Count, manyFailures), maxPause)
	if a.Renews() {
		// Several tries remain before the certificate lapses.
		pause = min(pause, max(a.Replaces.Until.Sub(now)/4, time.Minute))
	}
	invalid := slices.Concat(a.Failure.Invalid, slices.Repeat([]time.Time{now}, result.Invalid))
	return Failure{
		Name: a.Name, Count: a.Failure.Count + 1, Error: result.Error, At: now,
		Pause: now.Add(pause), RetryAfter: result.notBefore(now), Invalid: invalid[max(0, len(invalid)-maxInvalid):],
	}
}

// Deferred returns the name's back-off after the budget has put the attempt off, which counts as no failure.
func (a Attempt) Deferred(wait Wait, now time.Time) Failure {
	f := a.Failure
	f.Name = a.Name
	// The cause of a failure is what the operator has to mend, so it stays in view.
	if f.Count == 0 {
		f.Error = "put off until " + wait.Until.UTC().Format(time.RFC3339) + ": " + wait.Reason
	}
	f.At = now
	f.Pause = earlier(wait.Until, now.Add(deferral))
	return f
}

// Forgiven returns the back-off once the operator has mended its cause: the pause is over, and the next starts short.
func (f Failure) Forgiven() Failure {
	f.Count = 0
	f.Pause = time.Time{}
	return f
}

// Stale reports whether nothing has tried the name for so long that f can be forgotten.
func (f Failure) Stale(now time.Time) bool { return now.Sub(f.At) > keepFailure }
