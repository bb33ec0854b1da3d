//go:build full

package apps

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestDjangoKeepsItsRowsUploadsAndSessionsWithoutItsLocalFolder(t *testing.T) {
	python := rig.Visible(t)
	rig.Mirror(t, rig.Tool(t, "django"), python)
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		s := loggedIn(t, n, djangoBuild(t, n, python))
		s.outlivesItsFolder(func(text string) {
			added := s.upload("/admin/notes/note/add/", "file", text).Is(t, http.StatusFound)
			rig.Equal(t, "the page after adding", added.Header.Get("Location"), "/admin/notes/note/")
		}, func(texts ...string) { hasNotes(s, texts) })
	})
}

func hasNotes(s site, texts []string) {
	s.t.Helper()
	for i, text := range texts {
		file := "/media/notes/" + text + ".bin"
		rig.Contains(s.t, s.page(fmt.Sprintf("/admin/notes/note/%d/change/", i+1)), "<h2>"+text+"</h2>", file)
		checkContents(s.t, text, s.page(file))
	}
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
