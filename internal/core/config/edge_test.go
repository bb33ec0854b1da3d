package config

import (
	"strings"
	"testing"
)

func parsed(t *testing.T, lines string) *Config {
	t.Helper()
	c, err := Parse([]byte(minimal + lines))
	if err != nil {
		t.Fatal(err)
	}
	return &c
}

func TestQuietPathsTakePatternsAndPlainPathsStayPlain(t *testing.T) {
	c := parsed(t, `quiet_paths = ["/ping", "/a[1]", "/*.php", "/vendor/**", "/*[", "/my%20check"]`)
	for requested, want := range map[string]bool{
		"/ping": true, "/ping/": false, "/pings": false, "/a[1]": true, "/a1": false, "/*[": true, "/my check": true,
		"/x.php": true, "//x.php": true, "/a/x.php": false, "/vendor": true, "/vendor/a/b": true, "/vendor/../login": false, "": false,
	} {
		if c.IsQuiet(requested) != want {
			t.Errorf("%q: want %t", requested, want)
		}
	}
}

func TestADeniedPathIsDeniedInEverySpelling(t *testing.T) {
	c := parsed(t, `edge.deny = ["/admin/**", "/**/*.{php,asp}", "/.env", "/caf%C3%A9/"]`)
	for requested, want := range map[string]bool{
		"/admin": true, "/admin/": true, "//admin//users": true, "/./admin": true, "/a/../admin/x": true, "/../admin": true,
		"//./admin/../x": true, "/x.php": true, "/a/b.asp/": true, "/.env/.": true, "/café": true,
		"/": false, "/administer": false, "/a/admin": false, "/.envy": false, "*": false,
	} {
		if c.Denies(requested) != want {
			t.Errorf("%q: want %t", requested, want)
		}
	}
}

func TestTheLongestStaticPrefixNamesTheFile(t *testing.T) {
	c := parsed(t, "[static]\n'/' = 'public'\n'/assets/' = '${BUILD_DIR}/dist/'")
	for request, want := range map[string]string{
		"GET /a.txt": "public a.txt", "HEAD /assets/js/a.js": "dist js/a.js", "GET /assets2/a": "public assets2/a",
		"POST /a.txt": "", "GET /": "", "GET /assets/": "", "GET /assets/../a": "", "GET /assets//a": "", "GET *": "",
	} {
		method, requested, _ := strings.Cut(request, " ")
		folder, name, found := c.StaticFile(method, requested)
		if found != (want != "") || found && folder+" "+name != want {
			t.Errorf("%s: got %q in %q, %t", request, name, folder, found)
		}
	}
}

func TestMistakesInTheEdgesKeysNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"[static]\nassets = 'a'":            `4: static.assets: .*starts with "/"`,
		"[static]\n'/a/*' = 'a'":            `4: .*no pattern`,
		"[static]\n'/a' = '../a'":           `4: .*outside the build`,
		"[static]\n'/a' = '${DATA_DIR}/a'":  `4: .*host's data`,
		"[static]\n'/a' = '/'":              `4: .*whole image`,
		"[static]\n'/a' = 'a'\n'/a/' = 'b'": `5: .*twice`,
		"[static]\nidle = '1m'":             `4: "idle" is a top-level key`,
		"static = 'public'":                 `3: static: expected a \[static\] table`,
		"deny = ['/a']":                     `3: .*belongs below \[edge\]`,
		"[edge]\ndeny = ['*.php']":          `4: edge.deny: .*starts with "/"`,
		"[edge]\ndeny = ['/[a']":            `4: edge.deny: .*not a valid pattern`,
		"[edge]\ndeny = ['/%ff']":           `4: edge.deny: .*UTF-8`,
		"[pages]\nstoped = 'a.html'":        `4: .*did you mean "stopped"`,
		"[pages]\nfailed = ''":              `4: pages.failed: .*empty`,
		"health_contains = ''":              `3: health_contains: .*empty`,
		"ready_delay = 1":                   `3: ready_delay: expected a duration`,
	} {
		wantError(t, minimal+text, want)
	}
}
