package cli

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

const (
	keyPattern = `[A-Za-z_][A-Za-z0-9_]*`
	keyRule    = "a key has letters, digits and underscores, and does not start with a digit"
)

var (
	variableName = regexp.MustCompile(`^` + keyPattern + `$`)
	// Each of these matches at the start of what is left of a file.
	envFiller = regexp.MustCompile(`^(?:\s|#.*)*`)
	envKey    = regexp.MustCompile(`^(?:export[ \t]+)?(` + keyPattern + `)[ \t]*=`)
	envQuote  = regexp.MustCompile(`^[ \t]*["']`)
	envQuoted = regexp.MustCompile(`^[ \t]*(?:'([^']*)'|"((?:[^"\\]|\\[\s\S])*)")[ \t]*(?:#.*)?(?:\n|$)`)

	envComment = regexp.MustCompile(`[ \t]#.*`)
	envEscapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\$`, "$", `\\`, `\`)
)

// parseDotenv reads a .env file. Its errors give a line's number and none of its text.
func parseDotenv(file, text string) (set []wire.Variable, err error) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, fault.New(fault.Invalid, "%s is not UTF-8 text; save it as UTF-8", file)
	}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	for rest := text; ; {
		rest = rest[len(envFiller.FindString(rest)):]
		if rest == "" {
			return set, nil
		}
		v, after, err := cutVariable(rest)
		if err != nil {
			return nil, fault.New(fault.Invalid, "%s:%d: %w", file, 1+strings.Count(text[:len(text)-len(rest)], "\n"), err)
		}
		set, rest = append(set, v), after
	}
}

func cutVariable(text string) (v wire.Variable, rest string, err error) {
	key := envKey.FindStringSubmatch(text)
	if key == nil {
		return v, "", errors.New("the line is not KEY=VALUE; " + keyRule)
	}
	v.Name, text = key[1], text[len(key[0]):]
	if !envQuote.MatchString(text) {
		v.Value, rest, _ = strings.Cut(text, "\n")
		v.Value = strings.Trim(envComment.ReplaceAllString(v.Value, ""), " \t")
		return v, rest, nil
	}
	quoted := envQuoted.FindStringSubmatch(text)
	if quoted == nil {
		return v, "", errors.New("the value's quote is not closed, or text follows it")
	}
	v.Value = quoted[1] + envEscapes.Replace(quoted[2])
	return v, text[len(quoted[0]):], nil
}
