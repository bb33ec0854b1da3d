package meter

import (
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/core/usage"
	"torpor/internal/storage/ledger"
)

// lackingLedgers returns a note for each store that may have usage of a span, and that reports do not read.
// began is when the ledgers that they read did.
func lackingLedgers(now *state.State, span usage.Span, began usage.Instant) (notes []string) {
	unread := now.UnreadLedgers()
	home := now.Meta().Home
	isHome := func(former state.FormerLedger) bool { return former.Region == home }
	if now.MainRegion() != home && !slices.ContainsFunc(unread, isHome) {
		// No record is made while a member runs the first release.
		unread = append(unread, state.FormerLedger{Region: home, Until: began.Time()})
	}
	for _, former := range unread {
		// A store's usage has no known beginning: nodes bring along what they could not store during an outage.
		if end := usage.At(former.Until).Hour() + usage.OneHour; span.From < end {
			notes = append(notes, fmt.Sprintf("some usage before %s may be lacking: it went to the store of region %s, which reports no longer read",
				end.Time().Format(time.RFC3339), former.Region))
		}
	}
	return notes
}

// ledgerOf returns a region's ledger. That of another region can only be read.
func (m *Meter) ledgerOf(region string) *ledger.Ledger {
	if region == m.cfg.Region {
		return m.ledger
	}
	return ledger.New(m.cfg.RemoteStore(region), m.cfg.Key)
}

func noStoreNode(region string) error {
	return fault.New(fault.Unavailable, "no control node or worker of region %s is up; see: torpor node list", region)
}
