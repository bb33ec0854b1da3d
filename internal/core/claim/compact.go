package claim

import "unique"

// Compact makes a claim share the names of its app, region and node with
// other claims. Read from the log, each claim has copies of its own.
func Compact(c *Claim) {
	for _, name := range []*string{&c.App, &c.Region, &c.Holder.Node} {
		*name = unique.Make(*name).Value()
	}
}
