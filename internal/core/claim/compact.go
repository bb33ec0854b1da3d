package claim

import "unique"

// Compact returns an equal claim that shares its app's, region's, node's and
// builds' names with other claims. Read from the log, each has copies of its own.
func (c Claim) Compact() *Claim {
	share(&c.App, &c.Region, &c.Holder.Node, &c.Good)
	if c.Last != nil {
		last := *c.Last
		share(&last.Build, &last.From)
		c.Last = &last
	}
	return &c
}

func share(texts ...*string) {
	for _, text := range texts {
		*text = unique.Make(*text).Value()
	}
}
