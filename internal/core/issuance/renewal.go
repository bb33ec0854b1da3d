package issuance

import "time"

// The authority is asked for a certificate's window as often as it says, within these bounds.
const (
	minAskPause     = time.Minute
	defaultAskPause = 6 * time.Hour
	maxAskPause     = day
)

// Life is the time in which a certificate is valid. The zero value stands for no certificate.
type Life struct{ From, Until time.Time }

func (l Life) length() time.Duration { return l.Until.Sub(l.From) }

// Valid reports whether the certificate has yet to lapse.
func (l Life) Valid(now time.Time) bool { return now.Before(l.Until) }

// Due is when a third of the life is left. A certificate is renewed then, unless its authority names a window.
func (l Life) Due() time.Time { return l.Until.Add(-l.length() / 3) }

// Overdue is when a sixth is left. No window puts a renewal off beyond it, and from then on any edge renews.
func (l Life) Overdue() time.Time { return l.Until.Add(-l.length() / 6) }

// Reread is how long an edge serves its copy before it looks for a newer one in the store.
func (l Life) Reread(now time.Time) time.Duration {
	if now.Before(l.Overdue()) {
		return min(l.length()/20, time.Hour)
	}
	return min(l.length()/20, time.Minute)
}

// Window is the authority's advice on when to renew a certificate (ARI). The zero value is no advice.
type Window struct {
	Start, End time.Time
	// RetryAfter is when the authority wants to be asked again, if it said.
	RetryAfter time.Time
}

// Renewal is the plan for one certificate.
type Renewal struct {
	// ID tells the certificate from all others.
	ID   string
	Life Life
	// At is when to renew, and Ask when to ask the authority for its window.
	At, Ask time.Time
}

// PlanRenewal returns the plan for a certificate that was just read. The first questions about
// all certificates are spread over an hour, so that the start of an edge causes no burst.
func PlanRenewal(id string, life Life, now time.Time) Renewal {
	ask := now.Add(10*time.Minute + spread(id, time.Hour))
	return Renewal{ID: id, Life: life, At: life.Due(), Ask: earlier(ask, life.Due())}
}

// Advised returns the plan once the authority was asked. Without a window, the time of the renewal stays.
func (r Renewal) Advised(w Window, now time.Time) Renewal {
	if w.End.After(w.Start) {
		r.At = earlier(w.Start.Add(spread(r.ID, w.End.Sub(w.Start))), r.Life.Overdue())
	}
	pause := defaultAskPause
	if !w.RetryAfter.IsZero() {
		pause = min(max(w.RetryAfter.Sub(now), minAskPause), maxAskPause)
	}
	r.Ask = now.Add(pause)
	return r
}

// Next is when the plan next needs attention.
func (r Renewal) Next() time.Time { return earlier(r.At, r.Ask) }

// spread picks a point of span by a certificate's id. Every edge picks the same, however often it asks.
func spread(id string, span time.Duration) time.Duration {
	return time.Duration(hash(id) % uint64(span))
}
