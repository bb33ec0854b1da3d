//go:build full

package apps

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

const repoAPI = "/api/v1/repos/" + user + "/project"

type giteaIssue struct {
	Number int
	Title  string
	Assets []struct{ UUID string }
}

func giteaBuild(t *testing.T, n *rig.Node) string {
	t.Helper()
	build := documentedBuild(t, n, "Gitea")
	rig.Mirror(t, rig.Tool(t, "gitea/bin/gitea"), filepath.Join(build, "gitea"))
	writeFile(t, filepath.Join(build, "app.ini"), documented(t, "Gitea", "ini"))
	return build
}

func deployGitea(t *testing.T, n *rig.Node, build string) site {
	t.Helper()
	s := deploy(t, n, build, "git.localhost")
	s.exec("./gitea", "admin", "user", "create", "--admin", "--username", user, "--email", email, "--password", password)
	s.header.Set("Authorization", "Basic "+encode(user+":"+password))
	return s
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestGiteaKeepsItsIssuesAttachmentsAndPushesWithoutItsLocalFolder(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		s := deployGitea(t, n, giteaBuild(t, n))
		s.post("/api/v1/user/repos", `{"name": "project"}`).Is(t, http.StatusCreated)

		remote, work := "http://"+n.Edge+"/"+user+"/project.git", rig.Dir(t)
		git(s, work, "init", "--initial-branch=main")
		s.outlivesItsFolder(func(text string) {
			opened := s.post(repoAPI+"/issues", fmt.Sprintf(`{"title": %q}`, text)).Is(t, http.StatusCreated)
			assets := fmt.Sprintf("%s/issues/%d/assets?name=%s.zip", repoAPI, rig.Decode[giteaIssue](t, opened.Body).Number, text)
			s.upload(assets, "attachment", text).Is(t, http.StatusCreated)

			writeFile(t, filepath.Join(work, text), contents(text))
			git(s, work, "add", text)
			git(s, work, "commit", "--message", text)
			git(s, work, "push", remote, "main")
		}, func(texts ...string) {
			clone := rig.Dir(t)
			git(s, clone, "clone", remote, ".")
			git(s, clone, "fsck", "--strict")
			head := git(s, work, "rev-parse", "HEAD")
			rig.Equal(t, "the clone's head", git(s, clone, "rev-parse", "HEAD"), head)
			// Gitea lists branches from its database, which a push reaches only through the repository's hooks.
			rig.Contains(t, s.page(repoAPI+"/branches"), head)

			for i, text := range texts {
				pushed, err := os.ReadFile(filepath.Join(clone, text))
				rig.Must(t, err)
				checkContents(t, text, string(pushed))

				issue := rig.Decode[giteaIssue](t, s.page(fmt.Sprintf("%s/issues/%d", repoAPI, i+1)))
				rig.Equal(t, "the issue's title", issue.Title, text)
				rig.Equal(t, "the issue's attachments", len(issue.Assets), 1)
				checkContents(t, text, s.page("/attachments/"+issue.Assets[0].UUID))
			}
		})
	})
}

// git runs the real client in dir, free of the machine's settings and logged in to the site.
func git(s site, dir string, args ...string) string {
	s.t.Helper()
	settings := []string{
		"-C", dir, "-c", "user.name=" + user, "-c", "user.email=" + email,
		"-c", "http.extraHeader=Host: " + s.host,
		"-c", "http.extraHeader=Authorization: " + s.header.Get("Authorization"),
	}
	env := append(rig.Env(dir), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
	return strings.TrimSpace(rig.Exec(env, "git", append(settings, args...)...).Exits(s.t, 0).Stdout)
}
