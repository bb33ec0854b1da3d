package state

import (
	"slices"
	"time"

	"torpor/internal/core/claim"
)

// DeletedLives returns the deleted hosts of a name whose data is still kept at now, those kept longest first.
func (s *State) DeletedLives(name string, now time.Time) []Remains {
	var lives []Remains
	for remains := range s.Remains() {
		hasData := remains.Deleted && !remains.Purged && remains.Source.Epoch > 0
		if remains.Host.Name == name && hasData && now.Before(remains.Until) {
			lives = append(lives, remains)
		}
	}
	slices.SortStableFunc(lives, func(a, b Remains) int { return b.Until.Compare(a.Until) })
	return lives
}

// Claim returns as much of a deleted host's claim as is needed to read its stored data.
func (r Remains) Claim() *claim.Claim {
	var c claim.Claim
	c.Name, c.Incarnation = r.Host.Name, r.Host.Incarnation
	c.App, c.Region, c.Source = r.App, r.Region, r.Source
	return &c
}
