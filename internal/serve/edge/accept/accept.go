// Package accept reads the Accept and Accept-Encoding headers.
package accept

import (
	"strings"
)

// Names reports whether a header lists a media type or a coding by name, with a
// weight above zero. A wildcard does not count: curl sends one, and is no browser.
func Names(values []string, wanted string) bool {
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			name, parameters, _ := strings.Cut(item, ";")
			if strings.EqualFold(strings.TrimSpace(name), wanted) {
				return !weighsZero(parameters)
			}
		}
	}
	return false
}

func weighsZero(parameters string) bool {
	for parameter := range strings.SplitSeq(parameters, ";") {
		name, weight, _ := strings.Cut(strings.TrimSpace(parameter), "=")
		if strings.EqualFold(name, "q") {
			return strings.Trim(weight, "0.") == ""
		}
	}
	return false
}
