package wire

import (
	"bytes"
	"encoding/json"
)

// HostChange alters a host's settings and labels. What it leaves out stays, and null removes.
type HostChange struct {
	Settings Settings           `json:"settings,omitzero"`
	Labels   map[string]*string `json:"labels,omitempty"`
}

// Settings override keys of torpor.toml for one host, and are spelled as they are there.
type Settings struct {
	Idle      Setting[string] `json:"idle,omitempty"`
	Hibernate Setting[string] `json:"hibernate,omitempty"`
	Limits    Limits          `json:"limits,omitzero"`
}

// Limits override the keys of [limits].
type Limits struct {
	Memory    Setting[string]  `json:"memory,omitempty"`
	CPU       Setting[float64] `json:"cpu,omitempty"`
	Disk      Setting[string]  `json:"disk,omitempty"`
	Processes Setting[int]     `json:"processes,omitempty"`
	OpenFiles Setting[int]     `json:"open_files,omitempty"`
}

// Setting is a JSON value that should be a T, kept as it was written: `"5m"`, `0.5` or Unset. So a zero, a null
// and a key that is left out all differ, and the parser of torpor.toml judges the value.
type Setting[T string | float64 | int] string

// Unset is the Setting that removes an override.
const Unset = "null"

// MarshalJSON implements json.Marshaler.
func (s Setting[T]) MarshalJSON() ([]byte, error) { return []byte(s), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (s *Setting[T]) UnmarshalJSON(literal []byte) error {
	*s = Setting[T](literal)
	return nil
}

// UnmarshalJSON takes null for a null of each limit.
func (l *Limits) UnmarshalJSON(object []byte) error {
	if string(object) == Unset {
		*l = Limits{Memory: Unset, CPU: Unset, Disk: Unset, Processes: Unset, OpenFiles: Unset}
		return nil
	}
	type fields Limits
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*fields)(l))
}

// ByKey returns each field under its key in torpor.toml, like "limits.cpu".
func (s *Settings) ByKey() map[string]*string {
	return map[string]*string{
		"idle": (*string)(&s.Idle), "hibernate": (*string)(&s.Hibernate),
		"limits.memory": (*string)(&s.Limits.Memory), "limits.cpu": (*string)(&s.Limits.CPU), "limits.disk": (*string)(&s.Limits.Disk),
		"limits.processes": (*string)(&s.Limits.Processes), "limits.open_files": (*string)(&s.Limits.OpenFiles),
	}
}
