//go:build full

package apps

import (
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

type slowStarter struct{ host, build, path string }

func slowStarters(t *testing.T, n *rig.Node) []slowStarter {
	return []slowStarter{
		{"git.localhost", giteaBuild(t, n), "/user/login"},
		{"shop.localhost", djangoBuildWithPython(t, n), "/admin/login/"},
		{"flows.localhost", nodeREDBuild(t, n), "/auth/login"},
	}
}

func TestSlowStartersAnswerFromHibernationWithTheSameProcesses(t *testing.T) {
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	for _, app := range slowStarters(t, n) {
		s := deploy(t, n, app.build, app.host)
		s.page(app.path)
		first := n.Host(app.host).PID
		for range 3 {
			n.Run("host", "hibernate", app.host)
			rig.Equal(t, "every process of "+app.host+" is paused", n.Paused(app.host), true)
			s.page(app.path)
		}
		rig.Equal(t, "the process of "+app.host, n.Host(app.host).PID, first)
	}
}

// Gitea keeps its sessions in memory by default.
func TestAGiteaLoginSurvivesHibernationAndNotAStop(t *testing.T) {
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	s := deployGitea(t, n, giteaBuild(t, n))
	s.header.Del("Authorization")
	login := url.Values{"user_name": {user}, "password": {password}}.Encode()
	reply := s.send(http.MethodPost, "/user/login", "application/x-www-form-urlencoded", login).Is(t, http.StatusSeeOther)
	for _, cookie := range (&http.Response{Header: reply.Header}).Cookies() {
		if cookie.Name == "i_like_gitea" {
			s.header.Set("Cookie", cookie.Name+"="+cookie.Value)
		}
	}
	s.page("/user/settings")
	n.Run("host", "hibernate", s.host)
	s.page("/user/settings")
	n.Run("host", "sleep", s.host)
	s.get("/user/settings").Is(t, http.StatusSeeOther)
}

// Gunicorn's master kills a worker that has shown no sign of life for its timeout, as none has after a hibernation.
func TestGunicornAnswersAfterAHibernationLongerThanItsTimeout(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		build := djangoBuildWithPython(t, n)
		const timeout = 4 * time.Second
		config := strings.Replace(documented(t, "Django", "toml"), `"--workers"`, `"--timeout", "4", "--workers"`, 1)
		writeFile(t, filepath.Join(build, "torpor.toml"), n.Marked(config))
		s := deploy(t, n, build, "shop.localhost")
		for range 3 {
			s.page("/admin/login/")
			n.Run("host", "hibernate", s.host)
			time.Sleep(timeout + time.Second) // the hibernation's length, not a wait for anything
			s.page("/admin/login/")
		}
	})
}
