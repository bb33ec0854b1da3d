package config

import (
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// These limits bound the work that a file of an allowed size can cause.
const (
	// The decoder's time grows with the square of the number of keys.
	maxItems = 20_000
	// Each saved path is tried against every combination of a pattern's braces.
	maxCombinations = 1000
)

// checkItems refuses a document with too many keys and values. It leaves syntax to the decoder.
func checkItems(text string) error {
	var p unstable.Parser
	items := 0
	for p.Reset([]byte(text)); p.NextExpression(); {
		items += itemsIn(p.Expression())
		if items > maxItems {
			key := p.Expression().Key()
			key.Next()
			return errorAt(p.Shape(key.Node().Raw).Start.Line, "the file has more than the fixed limit of %d keys and values", maxItems)
		}
	}
	return nil
}

func itemsIn(n *unstable.Node) (items int) {
	for children := n.Children(); children.Next(); {
		items += 1 + itemsIn(children.Node())
	}
	return items
}

func checkCombinations(pattern string) error {
	combinations := 1
	for _, group := range strings.Split(pattern, "{")[1:] {
		combinations *= 1 + strings.Count(group, ",")
		if combinations > maxCombinations {
			return fmt.Errorf("the braces of %.80q give more than the fixed limit of %d combinations; write several simpler patterns", pattern, maxCombinations)
		}
	}
	return nil
}
