package claim

import "torpor/internal/core/config"

// Overrides returns the host's settings, which are zero if it has none.
func (c Claim) Overrides() config.Settings {
	if c.Settings == nil {
		return config.Settings{}
	}
	return *c.Settings
}

// Config returns the configuration that is in force when the host runs a build
// with the given one. Whatever reads idle, hibernate or a limit must get it from here.
func (c Claim) Config(ofBuild config.Config) config.Config { return c.Overrides().Over(ofBuild) }

// WithSettings returns the claim with just these overrides.
func (c Claim) WithSettings(settings config.Settings) Claim {
	c.Settings = nil
	if settings != (config.Settings{}) {
		c.Settings = &settings
	}
	return c
}
