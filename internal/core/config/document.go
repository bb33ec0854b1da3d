package config

import (
	"fmt"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// value is a TOML value that remembers its line, which a decoded struct would not.
type value struct {
	key    string // the last part of path
	path   string // as errors name it: "rollout.swap"
	line   int
	kind   unstable.Kind // every table is Table, every list Array
	text   string
	header bool     // the table was opened by a [header]
	items  []*value // a list's elements or a table's entries, in order
	byKey  map[string]*value
}

func (v *value) entry(key string, line int) *value {
	if child, ok := v.byKey[key]; ok {
		return child
	}
	child := &value{key: key, path: key, line: line, kind: unstable.Table}
	if v.path != "" {
		child.path = fmt.Sprintf("%.80s.%s", v.path, key)
	}
	if v.byKey == nil {
		v.byKey = map[string]*value{}
	}
	v.byKey[key], v.items = child, append(v.items, child)
	return child
}

func (v *value) element(line int) *value {
	child := &value{key: v.key, path: v.path, line: line, kind: unstable.Table}
	v.kind, v.items = unstable.Array, append(v.items, child)
	return child
}

// lineEnds lists the offset of each newline in a document.
type lineEnds []int

func (e lineEnds) lineOf(n *unstable.Node) int {
	i, _ := slices.BinarySearch(e, int(n.Raw.Offset))
	return i + 1
}

func readDocument(text string) (*value, error) {
	if err := checkItems(text); err != nil {
		return nil, err
	}
	// The decoder finds what the bare parser lets through, such as a repeated key.
	var decoded map[string]any
	if err := toml.Unmarshal([]byte(text), &decoded); err != nil {
		return nil, syntaxError(text, err)
	}
	var ends lineEnds
	for i := range len(text) {
		if text[i] == '\n' {
			ends = append(ends, i)
		}
	}
	root := &value{kind: unstable.Table, line: 1}
	table := root
	var p unstable.Parser
	for p.Reset([]byte(text)); p.NextExpression(); {
		n := p.Expression()
		if n.Kind == unstable.KeyValue {
			ends.assign(table, n)
			continue
		}
		var line int
		table, line = ends.descend(root, n)
		if n.Kind == unstable.ArrayTable {
			table = table.element(line)
		}
		table.header = true
	}
	if err := p.Error(); err != nil {
		return nil, syntaxError(text, err)
	}
	return root, nil
}

// descend follows n's dotted key down from a table.
func (e lineEnds) descend(v *value, n *unstable.Node) (_ *value, line int) {
	for parts := n.Key(); parts.Next(); {
		if v.kind == unstable.Array && len(v.items) > 0 {
			v = v.items[len(v.items)-1]
		}
		line = e.lineOf(parts.Node())
		v = v.entry(string(parts.Node().Data), line)
	}
	return v, line
}

func (e lineEnds) assign(table *value, keyValue *unstable.Node) {
	v, _ := e.descend(table, keyValue)
	e.fill(v, keyValue.Value())
}

func (e lineEnds) fill(v *value, n *unstable.Node) {
	switch n.Kind {
	case unstable.InlineTable:
		for entries := n.Children(); entries.Next(); {
			e.assign(v, entries.Node())
		}
	case unstable.Array:
		v.kind = unstable.Array
		for elements := n.Children(); elements.Next(); {
			e.fill(v.element(max(v.line, e.lineOf(elements.Node()))), elements.Node())
		}
	default:
		v.kind, v.text = n.Kind, string(n.Data)
	}
}
