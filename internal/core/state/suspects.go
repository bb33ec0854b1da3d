package state

import "torpor/internal/core/claim"

// Suspects returns a quick test for whoever reads every claim. A host that it
// passes over is not barred, unless it is being deleted, and its start is not withheld.
func (s *State) Suspects() func(*claim.Claim) bool {
	// sound holds the apps whose build any host may start.
	sound := map[string]bool{}
	for app := range s.Apps() {
		_, booked := app.Booked(app.Build)
		sound[app.Name] = !app.Build.IsZero() && !booked
	}
	return func(c *claim.Claim) bool {
		return c.Stopped || c.Exhausted || c.Fence.Raised() || !c.BoundTo.IsZero() || !c.Pin.IsZero() || !sound[c.App]
	}
}
