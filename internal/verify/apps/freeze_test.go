//go:build full

package apps

import (
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestGiteaAndDjangoAnswerFromAFreezeWithTheSameProcesses(t *testing.T) {
	python := rig.Visible(t)
	rig.Mirror(t, rig.Tool(t, "django"), python)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	for _, app := range []struct{ host, build, path string }{
		{"git.localhost", giteaBuild(t, n), "/user/login"},
		{"shop.localhost", djangoBuild(t, n, python), "/admin/login/"},
	} {
		configure(t, app.build, `freeze = "200ms"`)
		s := deploy(t, n, app.build, app.host)
		s.page(app.path)
		first := n.Host(app.host).PID
		for range 3 {
			n.AwaitState(app.host, "frozen")
			rig.Await(t, "every process of "+app.host+" to be paused", func() bool { return n.Paused(app.host) })
			began := time.Now()
			s.get(app.path).Is(t, http.StatusOK)
			t.Logf("%s answered after %s", app.host, time.Since(began))
		}
		rig.Equal(t, "the process of "+app.host, n.Host(app.host).PID, first)
	}
}
