package config

import "fmt"

func (d *decoder) customerEnv(v *value) []string {
	return d.list(v, `["PLAN", "COMPANY"]`, func(name string) error {
		if !envName.MatchString(name) {
			return fmt.Errorf("%.80q is not a variable name; list each name in full", name)
		}
		return CheckVariable(name, "")
	})
}
