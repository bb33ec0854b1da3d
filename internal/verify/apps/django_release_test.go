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

// The old code cannot read the notes once their column has this name.
const renameColumn = `from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("notes", "0001_initial")]
    operations = [migrations.RenameField("note", "text", "body")]
`

func TestADjangoReleaseWhoseServerFailsAfterItsMigrationGoesBackToTheOldCodeAndSchema(t *testing.T) {
	t.Parallel()
	python, n := rig.Visible(t), rig.Start(t, rig.Options{})
	rig.Mirror(t, rig.Tool(t, "django"), python)
	s := loggedIn(t, n, djangoBuild(t, n, python))
	before := n.Host(s.host).Build

	broken := djangoBuild(t, n, python)
	writeFile(t, filepath.Join(broken, "notes", "migrations", "0002_rename.py"), renameColumn)
	// It is a link to the project's own file.
	rig.Must(t, os.Remove(filepath.Join(broken, "mysite", "wsgi.py")))
	writeFile(t, filepath.Join(broken, "mysite", "wsgi.py"), "import a_module_that_was_forgotten\n")
	deployed := rig.Background(func() rig.Result { return n.Try("deploy", broken) })

	var texts []string
	for failed := false; !failed; {
		failed = strings.Contains(n.Call(http.MethodGet, "/v1/apps/django", "").Is(t, http.StatusOK).Body, `"state":"failed"`)
		texts = append(texts, fmt.Sprint("note", len(texts)))
		s.upload("/admin/notes/note/add/", "file", texts[len(texts)-1]).Is(t, http.StatusFound)
	}
	rig.Contains(t, deployed().Exits(t, 1).Stderr, s.host, "see: torpor logs")
	rig.Contains(t, n.Run("logs", s.host), "Applying notes.0002_rename... OK", "a_module_that_was_forgotten")
	rig.Equal(t, "the build", n.Host(s.host).Build, before)
	hasNotes(s, texts)
}

func djangoBuild(t *testing.T, n *rig.Node, python string) string {
	t.Helper()
	build := documentedBuild(t, n, "Django")
	rig.Mirror(t, filepath.Join("testdata", "django"), build)
	writeFile(t, filepath.Join(build, "mysite", "hosted.py"), documented(t, "Django", "python"))
	rig.Must(t, os.Symlink(python, filepath.Join(build, "env")))
	return build
}

// loggedIn deploys the site. Its one login lasts only if the session's row and the secret key both survive.
func loggedIn(t *testing.T, n *rig.Node, build string) site {
	t.Helper()
	s := deploy(t, n, build, "shop.localhost")
	s.exec("env", "DJANGO_SUPERUSER_PASSWORD="+password,
		"./env/bin/python", "-m", "django", "createsuperuser", "--no-input", "--username", user, "--email", email)
	keepCookies(s, s.get("/admin/login/").Is(t, http.StatusOK))
	login := url.Values{"username": {user}, "password": {password}}.Encode()
	keepCookies(s, s.send(http.MethodPost, "/admin/login/", "application/x-www-form-urlencoded", login).Is(t, http.StatusFound))
	return s
}
