package state

import "torpor/internal/core/claim"

// Suspects returns a quick test for whoever reads every claim. A host that it
// clears has no denial, unless it is being deleted, and its start is not withheld.
func (s *State) Suspects() func(*claim.Claim) bool {
	// sound has the apps whose build any host may start.
	sound := map[string]bool{}
	for app := range s.Apps() {
		_, booked := app.LatestFailure(app.Build)
		sound[app.Name] = !app.Build.IsZero() && !booked
	}
	return func(c *claim.Claim) bool {
		denied := c.Stopped || c.Exhausted || c.Fence.Raised()
		ownBuild := !c.BoundTo.IsZero() || !c.Pin.IsZero()
		return denied || ownBuild || !sound[c.App]
	}
}
