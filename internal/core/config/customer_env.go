package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// CustomerEnv is the key customer_env.
type CustomerEnv struct {
	// Listed is set if the file has the key, even with an empty list.
	Listed bool
	Names  []string
}

func (d *decoder) customerEnv(v *value) CustomerEnv {
	names := d.list(v, `["PLAN", "COMPANY"]`, func(name string) error {
		if !envName.MatchString(name) {
			return fmt.Errorf("%.80q is not a variable name; list each name in full", name)
		}
		return CheckVariable(name, "")
	})
	return CustomerEnv{Listed: v != nil, Names: names}
}

// shellReference matches the start of $NAME, ${NAME}, ${NAME:-default} and ${!NAME}.
var shellReference = regexp.MustCompile(`\$(?:\{[!#]?)?(\w+)`)

// CommandsUse reports whether a command, or a value in [env], has a variable in a form that a shell expands.
func (c *Config) CommandsUse(name string) bool {
	texts := slices.Concat(c.Run, c.Sidecar, c.Init, c.Migrate, c.Image.Command)
	for _, schedule := range c.Schedules {
		texts = append(texts, schedule.Run...)
	}
	for _, value := range c.Env {
		texts = append(texts, value)
	}
	for _, match := range shellReference.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
		if match[1] == name {
			return true
		}
	}
	return false
}
