package cli

import (
	"strings"

	"torpor/internal/serve/wire"
)

// describeAdvice returns paragraphs to append to a text, or nothing if there is no advice.
func describeAdvice(advice *wire.Advice) string {
	if advice == nil {
		return ""
	}
	var text strings.Builder
	if len(advice.Affected) > 0 {
		text.WriteString("\n\nWho is affected:")
	}
	for _, group := range advice.Affected {
		text.WriteString("\n  " + count(group.Hosts, "host") + " " + group.Text)
		if len(group.Examples) > 0 {
			text.WriteString(": " + strings.Join(group.Examples, ", "))
		}
		if len(group.Examples) > 0 && group.Hosts > len(group.Examples) {
			text.WriteString(", …")
		}
	}
	text.WriteString("\n\nWhat to do:")
	for _, step := range advice.Steps {
		text.WriteString("\n  " + step.Text + "\n    " + step.Command)
	}
	return text.String()
}
