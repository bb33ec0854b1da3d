package config

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"torpor/internal/core/fault"
)

// Never is the Hibernate of an app that turns it off, and the Idle or Hibernate of a host whose settings do.
const Never time.Duration = -1

// Settings override keys of torpor.toml for one host. A zero field leaves its key to the app.
type Settings struct {
	Idle, Hibernate time.Duration
	Limits          Limits
}

// SettingKeys are the keys that a host may override.
var SettingKeys = []string{"idle", "hibernate", "limits.memory", "limits.cpu", "limits.disk", "limits.processes", "limits.open_files"}

// Over returns the configuration that a host with these settings has on a build.
func (s Settings) Over(c Config) Config {
	// As in the file, idle has another default for a host that hibernates.
	switch {
	case s.Idle != 0:
		c.Idle = max(s.Idle, 0)
		// The node hibernates a slow app by itself only while nobody has chosen its idle time.
		c.Hibernate = cmp.Or(c.Hibernate, Never)
	case s.Hibernate > 0 && c.Hibernate <= 0 && c.Idle == DefaultIdle:
		c.Idle = HibernatedIdle
	case s.Hibernate == Never && c.Hibernate > 0 && c.Idle == HibernatedIdle:
		c.Idle = DefaultIdle
	}
	c.Hibernate = cmp.Or(s.Hibernate, c.Hibernate)
	c.HibernateStreams = c.HibernateStreams && c.Hibernate != Never
	c.Limits = s.Limits.over(c.Limits)
	return c
}

func (l Limits) over(base Limits) Limits {
	return Limits{
		Memory: cmp.Or(l.Memory, base.Memory), CPU: cmp.Or(l.CPU, base.CPU), Disk: cmp.Or(l.Disk, base.Disk),
		Processes: cmp.Or(l.Processes, base.Processes), OpenFiles: cmp.Or(l.OpenFiles, base.OpenFiles),
	}
}

// Change returns s with the overrides in set, and without those of the keys in unset.
func (s Settings) Change(set Settings, unset []string) Settings {
	s = Settings{Idle: cmp.Or(set.Idle, s.Idle), Hibernate: cmp.Or(set.Hibernate, s.Hibernate), Limits: set.Limits.over(s.Limits)}
	for _, key := range unset {
		s.read(new(decoder), key, nil)
	}
	return s
}

// Set reads the override of one of SettingKeys from a JSON value, by the rules of torpor.toml.
func (s *Settings) Set(key, literal string) error {
	if !slices.Contains(SettingKeys, key) {
		return fault.New(fault.Invalid, "%.80q cannot be set for one host; these can: %s", key, strings.Join(SettingKeys, ", "))
	}
	var d decoder
	s.read(&d, key, jsonValue(key, literal))
	return d.err
}

// read clears the override if v is nil.
func (s *Settings) read(d *decoder, key string, v *value) {
	span := func() time.Duration {
		if v == nil {
			return 0
		}
		return cmp.Or(d.orNever(v, 0), Never)
	}
	switch key {
	case "idle":
		s.Idle = span()
	case "hibernate":
		s.Hibernate = span()
	case "limits.memory":
		s.Limits.Memory = d.size(v)
	case "limits.cpu":
		s.Limits.CPU = d.cores(v)
	case "limits.disk":
		s.Limits.Disk = d.size(v)
	case "limits.processes":
		s.Limits.Processes = d.count(v, 0)
	case "limits.open_files":
		s.Limits.OpenFiles = d.count(v, 0)
	}
}

// jsonValue gives a JSON value the form that the same value has in TOML.
func jsonValue(key, literal string) *value {
	v := &value{path: key, line: noLine, kind: unstable.Invalid, text: literal}
	_, notWhole := strconv.ParseInt(literal, 10, 64)
	_, notNumber := strconv.ParseFloat(literal, 64)
	switch {
	case notWhole == nil:
		v.kind = unstable.Integer
	case notNumber == nil:
		v.kind = unstable.Float
	case strings.HasPrefix(literal, `"`) && json.Unmarshal([]byte(literal), &v.text) == nil:
		v.kind = unstable.String
	}
	return v
}

// Literals returns each override by its key, as a JSON value that Set reads back exactly.
func (s Settings) Literals() map[string]string {
	literals := map[string]string{}
	add := func(key string, isSet bool, literal string) {
		if isSet {
			literals[key] = literal
		}
	}
	limits := s.Limits
	add("idle", s.Idle != 0, strconv.Quote(spellSpan(s.Idle)))
	add("hibernate", s.Hibernate != 0, strconv.Quote(spellSpan(s.Hibernate)))
	add("limits.memory", limits.Memory != 0, strconv.Quote(spellSize(limits.Memory)))
	add("limits.cpu", limits.CPU != 0, strconv.FormatFloat(float64(limits.CPU)/1000, 'f', -1, 64))
	add("limits.disk", limits.Disk != 0, strconv.Quote(spellSize(limits.Disk)))
	add("limits.processes", limits.Processes != 0, strconv.Itoa(limits.Processes))
	add("limits.open_files", limits.OpenFiles != 0, strconv.Itoa(limits.OpenFiles))
	return literals
}

func spellSpan(span time.Duration) string {
	if span == Never {
		return "never"
	}
	text := span.String()
	if span%time.Minute == 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if span%time.Hour == 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// spellSize uses the largest unit that loses nothing.
func spellSize(size int64) string {
	units := []struct {
		name  string
		bytes int64
	}{{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"KB", 1e3}}
	for _, unit := range units {
		if size%unit.bytes == 0 {
			return strconv.FormatInt(size/unit.bytes, 10) + unit.name
		}
	}
	return strconv.FormatInt(size, 10) + "B"
}
