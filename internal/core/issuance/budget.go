// Package issuance decides when a certificate may be ordered, and when it is renewed.
// Its numbers keep a cluster within the limits that Let's Encrypt publishes.
package issuance

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day

	// DefaultOrders and LetsEncryptPerDomain are the published values of Limits.
	DefaultOrders        = 300
	LetsEncryptPerDomain = 50
	ordersSpan           = 3 * time.Hour

	// One name gets perName certificates at once, and then one each nameRefill.
	perName    = 5
	nameRefill = 34 * time.Hour

	// maxTracked bounds the names, the domains and the shares that a Budget remembers.
	maxTracked = 2048
	// horizon is further ahead than any decision here reaches. A stored time beyond it came from a wrong clock.
	horizon = 15 * day
)

// Limits are the authority's limits that differ between accounts.
type Limits struct {
	// Orders is how many orders the account may make in three hours.
	Orders int
	// PerDomain is how many new certificates a registered domain may get in a week. Zero means any number.
	PerDomain int
}

func (l Limits) orderRefill() time.Duration { return ordersSpan / time.Duration(l.Orders) }

// domainRefill is rounded up, since the authority counts a certificate a little later than Spend does.
func (l Limits) domainRefill() time.Duration {
	exact := week / time.Duration(l.PerDomain)
	return exact + exact/500
}

// Rank says whose orders go first when there is not room for all.
type Rank int

// The ranks, from the first to be served.
const (
	// Renewing is a renewal that has not failed.
	Renewing Rank = iota
	// Untried is a name's first order, or a renewal that has failed.
	Untried
	// Failing is another try for a name that has no certificate.
	Failing
	// Ranks is how many ranks there are.
	Ranks
)

// percentOfBudget is how much of the account's budget each rank may use up. The rest is kept for those before it.
var percentOfBudget = [Ranks]int{Renewing: 100, Untried: 80, Failing: 40}

// Attempt is one try to get a certificate. It makes an order for each of its Challenges, until one is met.
type Attempt struct {
	// Name is a hostname or a wildcard, and Domain is the registered domain that it is under.
	Name, Domain string
	Owner        Owner
	// Replaces is the life of the name's valid certificate. It is zero if there is none.
	Replaces Life
	// Failure is what has come of the attempts since the name's last certificate.
	Failure Failure
}

// Renews reports whether the name has a valid certificate.
func (a Attempt) Renews() bool { return !a.Replaces.Until.IsZero() }

// Rank returns the attempt's rank.
func (a Attempt) Rank() Rank {
	switch failed := a.Failure.Count > 0; {
	case a.Renews() && !failed:
		return Renewing
	case a.Renews() || !failed:
		return Untried
	}
	return Failing
}

// Budget is what all edges together have used of the authority's limits. Each limit is a token
// bucket, kept as the time at which it is full again. The zero value has used nothing.
type Budget struct {
	Orders  time.Time            `json:"orders,omitzero"`
	Domains map[string]time.Time `json:"domains,omitempty"`
	Names   map[string]NameUse   `json:"names,omitempty"`
	Shares  map[string]time.Time `json:"shares,omitempty"`
	// Until Paused the authority wants no order, and until NewPaused only renewals.
	Paused    time.Time `json:"paused,omitzero"`
	NewPaused time.Time `json:"new_paused,omitzero"`
}

// NameUse is the bucket of one name's certificates.
type NameUse struct {
	Full time.Time `json:"full"`
	// Refill is shorter than nameRefill for an authority whose certificates last only days.
	Refill time.Duration `json:"refill"`
	// Renewable keeps a certificate that is due on arrival, as under a wrong clock, from causing a run of orders.
	Renewable time.Time `json:"renewable"`
}

// Wait says until when, and why, an attempt is put off. The zero value lets it go ahead.
type Wait struct {
	Until  time.Time
	Reason string
}

// Admit returns the longest wait that any limit asks of the attempt.
func (b Budget) Admit(a Attempt, limits Limits, now time.Time) (longest Wait) {
	consider := func(until time.Time, reason string) {
		if Ahead(until, now) && until.After(longest.Until) {
			longest = Wait{until, reason}
		}
	}
	consider(b.ordersFitAt(a, limits, percentOfBudget[a.Rank()]),
		fmt.Sprintf("the account is near its %d orders in three hours (--acme-max-orders)", limits.Orders))
	consider(b.Paused, "the authority has asked for a pause in all orders")
	name := b.Names[keyOf(a.Name)]
	consider(name.Full.Add(-(perName-1)*name.Refill), fmt.Sprintf("the name has had %d certificates in a short time", perName))
	if a.Renews() {
		consider(name.Renewable, "the name's certificate has just been issued")
		return longest
	}
	consider(b.NewPaused, "the authority has refused the account more orders for now")
	if limits.PerDomain > 0 {
		consider(b.domainFitsAt(a, limits, 100),
			fmt.Sprintf("%s has had its new certificates for the week (--acme-max-per-domain); --acme-wildcard needs only one", a.Domain))
	}
	consider(earlier(b.fitsSharesAt(a, limits), b.fitsCommonAt(a, limits)),
		"the name's host, its account or all aliases together have had their share of new certificates, and the rest is kept for others")
	return longest
}

// ordersFitAt returns the time from which the attempt fits in the first part, in percent, of the account's orders.
func (b Budget) ordersFitAt(a Attempt, limits Limits, part int) time.Time {
	spare := max(percent(limits.Orders, part)-len(a.Challenges()), 0)
	return b.Orders.Add(-time.Duration(spare) * limits.orderRefill())
}

// domainFitsAt is ordersFitAt for the certificates of the attempt's domain.
func (b Budget) domainFitsAt(a Attempt, limits Limits, part int) time.Time {
	spare := percent(limits.PerDomain, part) - 1
	return b.Domains[keyOf(a.Domain)].Add(-time.Duration(spare) * limits.domainRefill())
}

// Spend takes all that the attempt may use, so that attempts in progress cannot together exceed a limit.
func (b Budget) Spend(a Attempt, limits Limits, now time.Time) Budget {
	b = b.tidied(now)
	b.spendShares(a, limits, now)
	b.Orders = later(b.Orders, now).Add(time.Duration(len(a.Challenges())) * limits.orderRefill())
	if domain := keyOf(a.Domain); !a.Renews() && limits.PerDomain > 0 {
		b.Domains[domain] = later(b.Domains[domain], now).Add(limits.domainRefill())
	}
	return b
}

// Finish gives back what the attempt did not use, and takes in what the authority said of its limits.
func (b Budget) Finish(a Attempt, result Result, limits Limits, now time.Time) Budget {
	b = b.tidied(now)
	b.Orders = b.Orders.Add(time.Duration(result.Orders-len(a.Challenges())) * limits.orderRefill())
	if result.Error == "" {
		refill := min(result.Issued.length()/10, nameRefill)
		full := later(b.Names[keyOf(a.Name)].Full, now).Add(refill)
		b.Names[keyOf(a.Name)] = NameUse{Full: full, Refill: refill, Renewable: now.Add(min(refill, time.Hour))}
		return b
	}
	domain := keyOf(a.Domain)
	if !a.Renews() && limits.PerDomain > 0 {
		b.Domains[domain] = b.Domains[domain].Add(-limits.domainRefill())
	}
	switch until := result.notBefore(now); result.scope() {
	case everything:
		b.Paused = later(b.Paused, until)
	case newOrders:
		b.NewPaused = later(b.NewPaused, until)
	case oneDomain:
		// Others have used the domain's bucket too: it is empty, and has its next token at that time.
		if limits.PerDomain > 0 {
			b.Domains[domain] = until.Add(time.Duration(limits.PerDomain-1) * limits.domainRefill())
		}
	case oneName:
	}
	return b
}

// tidied returns a copy without the buckets that are full.
func (b Budget) tidied(now time.Time) Budget {
	for _, at := range []*time.Time{&b.Orders, &b.Paused, &b.NewPaused} {
		if !Ahead(*at, now) {
			*at = now
		}
	}
	b.Domains = emptiest(b.Domains, now, func(full time.Time) time.Time { return full })
	b.Shares = emptiest(b.Shares, now, func(full time.Time) time.Time { return full })
	b.Names = emptiest(b.Names, now, func(use NameUse) time.Time { return use.Full })
	return b
}

// emptiest returns the buckets that are not full, up to maxTracked of them.
func emptiest[V any](buckets map[string]V, now time.Time, full func(V) time.Time) map[string]V {
	keys := slices.SortedFunc(maps.Keys(buckets), func(a, b string) int { return full(buckets[b]).Compare(full(buckets[a])) })
	kept := map[string]V{}
	for _, key := range keys {
		if Ahead(full(buckets[key]), now) && len(kept) < maxTracked {
			kept[key] = buckets[key]
		}
	}
	return kept
}

// Ahead reports whether a stored time is yet to come. One that only a wrong clock could have written is not.
func Ahead(at, now time.Time) bool { return at.After(now) && at.Sub(now) <= horizon }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// keyOf keeps a Budget small however long the names are.
func keyOf(name string) string { return strconv.FormatUint(hash(name), 36) }

func hash(text string) uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text)) // it never fails
	return sum.Sum64()
}
