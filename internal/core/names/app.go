package names

import (
	"strings"

	"torpor/internal/core/fault"
)

// DefaultAccount owns the apps whose names give no account.
const DefaultAccount = "default"

// App returns the full "account/app" form of an app's name.
func App(spelling string) (string, error) {
	if strings.Count(spelling, "/") > 1 {
		return "", fault.New(fault.Invalid, `invalid app name %s: write "app" or "account/app"`, quote(spelling))
	}
	account, name := SplitApp(spelling)
	if err := Label("account", account); err != nil {
		return "", err
	}
	if err := Label("app", name); err != nil {
		return "", err
	}
	return account + "/" + name, nil
}

// SplitApp returns the two parts of an app's name.
func SplitApp(app string) (account, name string) {
	if account, name, ok := strings.Cut(app, "/"); ok {
		return account, name
	}
	return DefaultAccount, app
}

// AccountOf returns the account part of an app's name.
func AccountOf(app string) string {
	account, _ := SplitApp(app)
	return account
}

// ShortApp returns an app's name without the default account.
func ShortApp(app string) string { return strings.TrimPrefix(app, DefaultAccount+"/") }

// Label checks the name of a node, region or account; kind says which.
func Label(kind, spelling string) error {
	invalid := func(format string, args ...any) error {
		return fault.New(fault.Invalid, "invalid %s name %s: "+format, append([]any{kind, quote(spelling)}, args...)...)
	}
	if spelling == "" {
		return invalid("it is empty")
	}
	for i, c := range spelling {
		switch {
		case isAlnum(c), 'A' <= c && c <= 'Z':
		case c != '-' && c != '_':
			return invalid("the character %q is not allowed; use a-z, 0-9, hyphens and underscores", c)
		case i == 0:
			return invalid("it must start with a letter or a digit")
		}
	}
	if spelling != strings.ToLower(spelling) {
		return invalid("write it in lower case")
	}
	if len(spelling) > maxLabel {
		return invalid("it is too long: the limit is %d characters", maxLabel)
	}
	return nil
}
