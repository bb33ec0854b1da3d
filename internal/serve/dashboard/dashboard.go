// Package dashboard serves the files of the operator's dashboard. They contain no
// data: the page gets all of that from the API, with the token that it is given.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed assets/index.html assets/icon.svg assets/style/*.css assets/*.js assets/pages/*.js
var files embed.FS

// With no trusted type allowed, a browser refuses every way of turning a string into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// A machine's own table of types may be wrong, and a browser runs no module of the wrong type.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// Wrap serves the page at / and its files under /assets/, and leaves all else to api.
func Wrap(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, content := fileFor(r)
		if content == nil {
			api.ServeHTTP(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Type", mediaTypes[path.Ext(name)])
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		// A browser asks each time, so that an upgrade never leaves it with a mix of versions.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", fmt.Sprintf(`"%.16x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	})
}

// fileFor returns no content unless the request is for one of the files.
func fileFor(r *http.Request) (name string, content []byte) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return "", nil
	}
	name = strings.TrimPrefix(r.URL.Path, "/")
	if r.URL.Path == "/" {
		name = "assets/index.html"
	}
	content, _ = files.ReadFile(name) // the API says what is not found
	return name, content
}
