package state

import (
	"iter"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// ChangeHost sets and removes a host's settings and labels. What it does not name stays.
type ChangeHost struct {
	Host     HostRef
	Settings config.Settings
	// UnsetSettings has some of config.SettingKeys.
	UnsetSettings []string
	Labels        claim.Labels
	UnsetLabels   []string
}

func (cmd ChangeHost) apply(tx *txn) error {
	return tx.change(cmd.Host, func(c claim.Claim) (_ claim.Claim, err error) {
		if c.Leaving() {
			return c, fault.New(fault.Conflict, "%s is being deleted", c.Name)
		}
		c.Labels, err = c.Labels.Change(cmd.Labels, cmd.UnsetLabels)
		return c.WithSettings(c.Overrides().Change(cmd.Settings, cmd.UnsetSettings)), err
	})
}

// AlwaysOn yields the claims of the hosts that never sleep.
func (s *State) AlwaysOn() iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for app := range s.Apps() {
			for c := range s.AlwaysOnOf(app) {
				if !yield(c) {
					return
				}
			}
		}
	}
}

// AlwaysOnOf yields the claims of an app's hosts that never sleep, without a look at those of an app that does.
func (s *State) AlwaysOnOf(app App) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		build, built := s.Build(app.Build)
		if !built {
			return
		}
		index := s.neverIdle
		if build.Config.AlwaysOn() {
			index = s.hostsByApp
		}
		for c := range s.claimsIn(index, app.Name, "") {
			if c.Config(build.Config).AlwaysOn() && !yield(c) {
				return
			}
		}
	}
}

// indexNeverIdle follows the change of a claim. One side is nil if the host is new, or gone.
func (s *State) indexNeverIdle(was, is *claim.Claim) {
	neverIdle := func(c *claim.Claim) bool { return c != nil && c.Overrides().Idle == config.Never }
	switch {
	case neverIdle(is):
		s.neverIdle.put(appHostKey(is.App, is.Name), struct{}{})
	case neverIdle(was):
		s.neverIdle.remove(appHostKey(was.App, was.Name))
	}
}
