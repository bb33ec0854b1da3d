package claim

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"torpor/internal/core/fault"
)

// The bounds of a host's labels, which every node keeps in memory.
const (
	MaxLabels     = 32
	MaxLabelKey   = 63
	MaxLabelValue = 255
)

var labelKey = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_./-]*$`)

// Label is an operator's note on a host, by which hosts are selected.
type Label struct{ Key, Value string }

// Labels are in key order, with no key twice. A list takes a fraction of the memory of a map.
type Labels []Label

// CheckLabelKey refuses what cannot be the key of a label.
func CheckLabelKey(key string) error {
	if len(key) > MaxLabelKey || !labelKey.MatchString(key) {
		return fault.New(fault.Invalid, `%.80q cannot be a label's key, which has up to %d letters, digits and "_./-", with a letter or a digit first`, key, MaxLabelKey)
	}
	return nil
}

// NewLabels checks labels that a user gives.
func NewLabels(given map[string]string) (Labels, error) {
	labels := inKeyOrder(given)
	for _, label := range labels {
		if err := CheckLabelKey(label.Key); err != nil {
			return nil, err
		}
		plain := utf8.ValidString(label.Value) && !strings.ContainsFunc(label.Value, unicode.IsControl)
		if !plain || len(label.Value) > MaxLabelValue {
			return nil, fault.New(fault.Invalid, "the value of the label %s must be one line of text, of at most %d bytes", label.Key, MaxLabelValue)
		}
	}
	return labels, labels.checkCount()
}

func inKeyOrder(byKey map[string]string) Labels {
	labels := make(Labels, 0, len(byKey))
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		labels = append(labels, Label{Key: key, Value: byKey[key]})
	}
	return nilIfEmpty(labels)
}

func (l Labels) checkCount() error {
	if len(l) > MaxLabels {
		return fault.New(fault.TooLarge, "the host would have %d labels, and the limit is %d", len(l), MaxLabels)
	}
	return nil
}

// Map returns the labels by their keys. It is never nil.
func (l Labels) Map() map[string]string {
	byKey := make(map[string]string, len(l))
	for _, label := range l {
		byKey[label.Key] = label.Value
	}
	return byKey
}

// Change returns l with the labels in set, and without the keys in unset.
func (l Labels) Change(set Labels, unset []string) (Labels, error) {
	byKey := slices.Concat(l, set).Map()
	for _, key := range unset {
		delete(byKey, key)
	}
	changed := inKeyOrder(byKey)
	return changed, changed.checkCount()
}

// Selector picks hosts by their labels. Each term is "key=value", or "key" for any value.
type Selector []string

// Check refuses a term that could match no label.
func (s Selector) Check() error {
	for _, term := range s {
		key, _, _ := strings.Cut(term, "=")
		if err := CheckLabelKey(key); err != nil {
			return err
		}
	}
	return nil
}

// Matches reports whether labels meet every term.
func (s Selector) Matches(labels Labels) bool {
	for _, term := range s {
		key, value, exact := strings.Cut(term, "=")
		meets := func(label Label) bool { return label.Key == key && (!exact || label.Value == value) }
		if !slices.ContainsFunc(labels, meets) {
			return false
		}
	}
	return true
}
