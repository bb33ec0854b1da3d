package claim

// WithStandby names the node that keeps a copy of the host's data, or with "" none.
func (c Claim) WithStandby(node string) Claim {
	c.Standby = node
	// A delete must reach the copy too.
	return c.visit(node)
}
