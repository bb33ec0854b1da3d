package config

import "cmp"

func (d *decoder) hibernation(top map[string]*value, c *Config) {
	c.HibernateStreams = choice(d, top["streams"], "awake", "hibernate") == "hibernate"
	switch {
	case top["hibernate"] != nil:
		c.Hibernate = cmp.Or(d.orNever(top["hibernate"], 0), Never)
	case c.HibernateStreams:
		c.Hibernate = DefaultIdle
	}
	if c.HibernateStreams && c.Hibernate == Never {
		d.fail(top["streams"], `streams cannot hibernate with hibernate = "never"; remove one of the two`)
	}
	if c.Hibernate > 0 && top["idle"] == nil {
		c.Idle = HibernatedIdle
	}
}

// SetsIdle reports whether a torpor.toml has the key idle. A Config cannot tell that from its default, and those of older builds never could.
func SetsIdle(text []byte) bool {
	root, err := readDocument(normalize(text))
	return err != nil || root.byKey["idle"] != nil
}
