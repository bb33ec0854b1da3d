package issuance

import "time"

const (
	// Anyone may use the first commonPercent of a limit on new names. Beyond that, an attempt must fit in its shares.
	commonPercent = 40
	// sharePercent leaves room for others when one party has used both its share and the common part.
	sharePercent = 30

	// One host's aliases get perHost attempts at once, and then one each hostRefill.
	perHost    = 5
	hostRefill = 12 * time.Hour
)

// Owner says whose a name is, where that limits its part of the budget. The zero value has no such limit.
type Owner struct {
	// AliasOf is the host, if the name is an alias.
	AliasOf string
	// Account is empty while no other account has an app.
	Account string
}

// share is a token bucket of attempts.
type share struct {
	key    string
	size   int
	refill time.Duration
}

// shares lists the buckets of the attempt's host, of all aliases together, and of its account.
// The last two refill at half the rate of their limit, so that the other half stays for the rest.
func (a Attempt) shares(limits Limits) (shares []share) {
	if a.Renews() {
		return nil
	}
	var parties []string
	if a.Owner.AliasOf != "" {
		shares = append(shares, share{keyOf("host " + a.Owner.AliasOf), perHost, hostRefill})
		parties = append(parties, "aliases")
	}
	if a.Owner.Account != "" {
		parties = append(parties, "account "+a.Owner.Account)
	}
	const ordersPerAttempt = 2
	for _, party := range parties {
		shares = append(shares, share{keyOf(party), percent(limits.Orders/ordersPerAttempt, sharePercent), 2 * ordersPerAttempt * limits.orderRefill()})
		if limits.PerDomain > 0 {
			shares = append(shares, share{keyOf(party + " " + a.Domain), percent(limits.PerDomain, sharePercent), 2 * limits.domainRefill()})
		}
	}
	return shares
}

func percent(whole, part int) int { return max(whole*part/100, 1) }

// fitsSharesAt returns the time from which each of the attempt's shares has room for it.
func (b Budget) fitsSharesAt(a Attempt, limits Limits) (at time.Time) {
	for _, s := range a.shares(limits) {
		at = later(at, b.Shares[s.key].Add(-time.Duration(s.size-1)*s.refill))
	}
	return at
}

// fitsCommonAt returns the time from which the common part of each limit has room for the attempt.
func (b Budget) fitsCommonAt(a Attempt, limits Limits) time.Time {
	at := b.ordersFitAt(a, limits, commonPercent)
	if limits.PerDomain > 0 {
		at = later(at, b.domainFitsAt(a, limits, commonPercent))
	}
	return at
}

// spendShares charges an attempt only if it fits in all its shares, so that one host's excess does not use up its account's.
func (b Budget) spendShares(a Attempt, limits Limits, now time.Time) {
	if Ahead(b.fitsSharesAt(a, limits), now) {
		return
	}
	for _, s := range a.shares(limits) {
		b.Shares[s.key] = later(b.Shares[s.key], now).Add(s.refill)
	}
}
