package config

import (
	"strconv"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Overrides are a deploy's flags that take the place of keys in torpor.toml. A zero field leaves its key alone.
type Overrides struct {
	Name, Image string
	Port        int
}

func (o Overrides) applyTo(root *value) {
	set := func(key, flag string, kind unstable.Kind, text string) {
		entry := root.entry(key, 1)
		*entry = value{key: key, path: flag, line: entry.line, kind: kind, text: text}
	}
	if o.Name != "" {
		set("name", "--app", unstable.String, o.Name)
	}
	if o.Image != "" {
		set("image", "--image", unstable.String, o.Image)
	}
	if o.Port != 0 {
		set("port", "--port", unstable.Integer, strconv.Itoa(o.Port))
	}
}
