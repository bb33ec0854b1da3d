package claim

import "unique"

// Compact makes a claim share its app's, region's, node's and builds' names
// with other claims. Read from the log, each has copies of its own.
func Compact(c *Claim) {
	share(&c.App, &c.Region, &c.Holder.Node, &c.Good)
	if c.Last != nil {
		last := *c.Last
		share(&last.Build, &last.From)
		c.Last = &last
	}
}

func share(texts ...*string) {
	for _, text := range texts {
		*text = unique.Make(*text).Value()
	}
}
