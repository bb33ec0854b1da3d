package hostlog

import (
	"slices"
	"strings"
)

// minSecret is the shortest text that is masked. A shorter one would hide ordinary words and numbers.
const minSecret = 4

// partsOf cuts secrets into pieces that each fit in a line of the log, longest first.
func partsOf(secrets []string) (parts []string) {
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			for len(line) >= minSecret {
				end := len(line)
				if end > maxLineBytes/2 {
					end = runeBoundary(line, maxLineBytes/4)
				}
				parts, line = append(parts, line[:end]), line[end:]
			}
		}
	}
	// Of two parts with the same start, strings.Replacer takes the one listed first.
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	return parts
}

func maskOf(parts []string) *strings.Replacer {
	var pairs []string
	for _, part := range parts {
		if shown := printable([]byte(part)); shown != "" {
			pairs = append(pairs, shown, "[secret]")
		}
	}
	if len(pairs) == 0 {
		return nil
	}
	return strings.NewReplacer(pairs...)
}

func (c *Capture) masked(lines []string) []string {
	for i := 0; c.mask != nil && i < len(lines); i++ {
		lines[i] = c.mask.Replace(lines[i])
	}
	return lines
}
