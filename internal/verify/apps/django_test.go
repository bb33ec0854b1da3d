//go:build full

package apps

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestDjangoKeepsItsRowsUploadsAndSessionsWithoutItsLocalFolder(t *testing.T) {
	python := rig.Dir(t)
	rig.Mirror(t, rig.Tool(t, "django"), python)
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		build := documentedBuild(t, n, "Django")
		rig.Mirror(t, filepath.Join("testdata", "django"), build)
		writeFile(t, filepath.Join(build, "mysite", "hosted.py"), documented(t, "Django", "python"))
		rig.Must(t, os.Symlink(python, filepath.Join(build, "env")))
		s := deploy(t, n, build, "shop.localhost")
		s.exec("env", "DJANGO_SUPERUSER_PASSWORD="+password,
			"./env/bin/python", "-m", "django", "createsuperuser", "--no-input", "--username", user, "--email", email)

		// The one login lasts only if the session's row and the secret key both survive.
		keepCookies(s, s.get("/admin/login/").Is(t, http.StatusOK))
		login := url.Values{"username": {user}, "password": {password}}.Encode()
		keepCookies(s, s.send(http.MethodPost, "/admin/login/", "application/x-www-form-urlencoded", login).Is(t, http.StatusFound))

		s.outlivesItsFolder(func(text string) {
			added := s.upload("/admin/notes/note/add/", "file", text).Is(t, http.StatusFound)
			rig.Equal(t, "the page after adding", added.Header.Get("Location"), "/admin/notes/note/")
		}, func(texts ...string) {
			for i, text := range texts {
				file := "/media/notes/" + text + ".bin"
				rig.Contains(t, s.page(fmt.Sprintf("/admin/notes/note/%d/change/", i+1)), "<h2>"+text+"</h2>", file)
				checkContents(t, text, s.page(file))
			}
		})
	})
}

// keepCookies makes the client send the reply's cookies, and the token that Django's forms need.
func keepCookies(s site, reply rig.Reply) {
	var pairs []string
	for _, cookie := range (&http.Response{Header: reply.Header}).Cookies() {
		pairs = append(pairs, cookie.Name+"="+cookie.Value)
		if cookie.Name == "csrftoken" {
			s.header.Set("X-CSRFToken", cookie.Value)
		}
	}
	s.header.Set("Cookie", strings.Join(pairs, "; "))
}
