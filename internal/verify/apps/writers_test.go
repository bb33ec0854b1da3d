//go:build full

package apps

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// writer makes one write that text names. Any goroutine may call it. If the app
// acknowledged the write, kept asks whether the app still has all of it. If not, kept is nil.
type writer func(text string) (reply rig.Reply, kept func() bool)

// realApp is how to deploy an app and write to it. Clients take its writers in turn.
type realApp struct {
	name   string
	build  func(*testing.T, *rig.Node) string
	deploy func(t *testing.T, n *rig.Node, build string) (site, []writer)
}

var (
	pocketBaseApp = realApp{"PocketBase", pocketBaseBuild, pocketBaseWriters}
	giteaApp      = realApp{"Gitea", giteaBuild, giteaWriters}
	djangoApp     = realApp{"Django", djangoBuildWithPython, djangoWriters}
	etcdApp       = realApp{"etcd", etcdBuild, etcdWriters}
	nodeREDApp    = realApp{"Node-RED", nodeREDBuild, nodeREDWriters}
)

func smallFile(text string) string { return contents(text)[:10_000] }

func answered(reply rig.Reply, status int) bool { return reply.Err == nil && reply.Status == status }

// answeredWith is answered, and decodes the body too.
func answeredWith[T any](reply rig.Reply, status int) (body T, ok bool) {
	ok = answered(reply, status) && json.Unmarshal([]byte(reply.Body), &body) == nil
	return body, ok
}

// shows reports whether a page exists and contains want. An error is no proof of a loss, and ends the test.
func (s site) shows(path, want string) bool {
	s.t.Helper()
	reply := s.get(path)
	if answered(reply, http.StatusNotFound) {
		return false
	}
	return strings.Contains(reply.Is(s.t, http.StatusOK).Body, want)
}

func pocketBaseWriters(t *testing.T, n *rig.Node, build string) (site, []writer) {
	s := deployNotebook(t, n, build).site
	return s, []writer{func(text string) (rig.Reply, func() bool) {
		reply := s.uploadFile(records, "file", text, smallFile(text))
		note, ok := answeredWith[struct{ ID, File string }](reply, http.StatusOK)
		if !ok {
			return reply, nil
		}
		return reply, func() bool {
			return s.shows(records+"/"+note.ID, `"`+text+`"`) && s.shows("/api/files/notes/"+note.ID+"/"+note.File, smallFile(text))
		}
	}}
}

func giteaWriters(t *testing.T, n *rig.Node, build string) (site, []writer) {
	s := deployGitea(t, n, build)
	// A password is hashed again for every request, which takes longer than the request.
	token := s.post("/api/v1/users/"+user+"/tokens", `{"name": "test", "scopes": ["all"]}`).Is(t, http.StatusCreated)
	s.header.Set("Authorization", "token "+rig.Decode[struct{ SHA1 string }](t, token.Body).SHA1)
	s.post("/api/v1/user/repos", `{"name": "project", "auto_init": true}`).Is(t, http.StatusCreated)

	open := func(text string) (rig.Reply, func() bool) {
		reply := s.post(repoAPI+"/issues", fmt.Sprintf(`{"title": %q}`, text))
		issue, ok := answeredWith[giteaIssue](reply, http.StatusCreated)
		if !ok {
			return reply, nil
		}
		return reply, func() bool { return s.shows(fmt.Sprintf("%s/issues/%d", repoAPI, issue.Number), `"`+text+`"`) }
	}
	commit := func(text string) (rig.Reply, func() bool) {
		reply := s.post(repoAPI+"/contents/"+text, fmt.Sprintf(`{"new_branch": %q, "content": %q}`, text, encode(smallFile(text))))
		if !answered(reply, http.StatusCreated) {
			return reply, nil
		}
		return reply, func() bool { return s.shows(repoAPI+"/raw/"+text+"?ref="+text, smallFile(text)) }
	}
	return s, []writer{open, commit}
}

func djangoBuildWithPython(t *testing.T, n *rig.Node) string {
	t.Helper()
	python := rig.Visible(t)
	rig.Mirror(t, rig.Tool(t, "django"), python)
	return djangoBuild(t, n, python)
}

func djangoWriters(t *testing.T, n *rig.Node, build string) (site, []writer) {
	s := loggedIn(t, n, build)
	return s, []writer{func(text string) (rig.Reply, func() bool) {
		reply := s.uploadFile("/admin/notes/note/add/", "file", text, smallFile(text))
		// A client that is not logged in is redirected too, to another page.
		if !answered(reply, http.StatusFound) || reply.Header.Get("Location") != "/admin/notes/note/" {
			return reply, nil
		}
		return reply, func() bool {
			return s.shows("/admin/notes/note/?text="+text, ">"+text+"</a>") && s.shows("/media/notes/"+text+".bin", smallFile(text))
		}
	}}
}

func etcdWriters(t *testing.T, n *rig.Node, build string) (site, []writer) {
	k := deployEtcd(t, n, build)
	return k.site, []writer{func(text string) (rig.Reply, func() bool) {
		reply := k.put(text, smallFile(text))
		if !answered(reply, http.StatusOK) {
			return reply, nil
		}
		return reply, func() bool { return k.value(text) == smallFile(text) }
	}}
}

func nodeREDWriters(t *testing.T, n *rig.Node, build string) (site, []writer) {
	f := deployNodeRED(t, n, build)
	return f.site, []writer{func(text string) (rig.Reply, func() bool) {
		reply := f.add(text)
		if !answered(reply, http.StatusOK) {
			return reply, nil
		}
		return reply, func() bool { return f.has(text) }
	}}
}
