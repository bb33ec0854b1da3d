package claim

import (
	"slices"
	"unique"
)

// Compact makes a claim share the names of its app, region and node with
// other claims. Read from the log, each claim has copies of its own.
func Compact(c *Claim) {
	for _, name := range []*string{&c.App, &c.Region, &c.Holder.Node} {
		*name = unique.Make(*name).Value()
	}
	// Once its variables have passed, a host has the same list twice.
	if len(c.Env) > 0 && slices.Equal(c.Env, c.GoodEnv) {
		c.GoodEnv = c.Env
	}
}
