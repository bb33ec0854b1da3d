package access

import (
	"regexp"
	"slices"
	"strings"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// Names are matched in capitals, with "_" for "." and "-", since programs also read http_proxy and spring.config.location.
var (
	// runtimeNames are read by the loader, a shell, a language's runtime, an app server or a tool that apps start.
	runtimeNames = regexp.MustCompile(`^_*(` +
		`(BASH|PYTHON|PERL|RUBY|PHP|LUA|BUNDLE|OPENSSL)\w*|` +
		`(LD|GLIBC|MALLOC|XDG|SSL|SSH|GIT|CURL|SQLITE|S6|TORPOR|NODE|NPM|YARN|BUN|DENO|GEM|PIP|UV|JAVA|JDK|JVM|SPRING|` +
		`DOTNET|COMPLUS|CORECLR|ASPNETCORE|ERL|ELIXIR|RELEASE|RAILS|RACK|FLASK|WERKZEUG|GUNICORN|UVICORN|UWSGI)_\w*|` +
		`IFS|PS4|SHELLOPTS|TMP|TEMP|EDITOR|VISUAL|PAGER|BROWSER|HOSTALIASES|LOCALDOMAIN|GOTRACEBACK|SSLKEYLOGFILE)$`)
	// codeEndings end the names of files, programs, their options, proxies and debug modes.
	codeEndings = regexp.MustCompile(`(PATH|DIR|DEBUG|(^|_)(HOME|ROOT|FILE|SHELL|BIN|CMD|COMMAND|SCRIPT|HOOKS?|MODULES?|PLUGINS?|PRELOAD|` +
		`OPTS|OPTIONS|ARGS|CONF|CONFIG|ENV|PROXY|BUNDLE))$`)
	addressEndings = regexp.MustCompile(`(HOST|HOSTNAME|SERVER|ADDR|ADDRESS|PORT|DOMAIN|ENDPOINT|URL|URI|DSN|BASE)S?$`)

	separators = strings.NewReplacer(".", "_", "-", "_")
)

// Surroundings is what decides whether a variable is harmless on a host.
type Surroundings struct {
	// Allowed is the customer_env of the app's present build.
	Allowed config.CustomerEnv
	// Builds are all that the host may run.
	Builds []*config.Config
	// Secrets names those that the host gets and the caller does not know.
	Secrets []string
}

// MaySetVariable returns nil if the grant may set or unset a variable on a host. A grant that
// may not deploy must not use one to choose the host's code, or where its secrets are sent.
func (g Grant) MaySetVariable(name string, around Surroundings) error {
	err := g.May(SetVariables)
	if err != nil || g.May(Ship) == nil {
		return err
	}
	risk := around.riskOf(name)
	if risk == "" {
		return nil
	}
	return fault.New(fault.Forbidden, "a token with the role %q may not change %.80s: %s\nto allow it, deploy with the name in customer_env in torpor.toml", g.Role, name, risk)
}

// riskOf returns the reason to refuse a variable, or nothing.
func (s Surroundings) riskOf(name string) string {
	plain := plainName(name)
	sameService := func(secret string) bool { return secret != name && serviceOf(plainName(secret)) == serviceOf(plain) }
	switch {
	case slices.Contains(s.Allowed.Names, name):
		return ""
	case s.Allowed.Listed:
		return "the app does not list it"
	case runtimeNames.MatchString(plain), codeEndings.MatchString(plain):
		return "such a name can change what a program runs, reads or reveals"
	case slices.ContainsFunc(s.Builds, func(c *config.Config) bool { return c.CommandsUse(name) }):
		return "the app's torpor.toml or image expands it"
	case addressEndings.MatchString(plain) && slices.ContainsFunc(s.Secrets, sameService):
		return "it may decide where a secret is sent"
	}
	return ""
}

func plainName(name string) string { return separators.Replace(strings.ToUpper(name)) }

// serviceOf returns what SMTP_HOST and SMTP_PASSWORD have in common. PostgreSQL's names have no separator.
func serviceOf(plain string) string {
	if strings.HasPrefix(plain, "PG") {
		return "PG"
	}
	first, _, _ := strings.Cut(plain, "_")
	return first
}
