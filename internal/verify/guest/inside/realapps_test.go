//go:build guest

package inside

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// documented returns the first code block in language under a heading of docs/apps.md.
func documented(t *testing.T, heading, language string) string {
	t.Helper()
	_, section, _ := strings.Cut(read(t, "/payload/apps.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, block, _ := strings.Cut(section, "\n```"+language+"\n")
	block, _, found := strings.Cut(block, "\n```")
	if !found {
		t.Fatalf("docs/apps.md has no %s block under %q", language, heading)
	}
	return block + "\n"
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	rig.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

// newBuild returns a folder with a torpor.toml, to which it adds timeouts that suit the emulator.
func newBuild(t *testing.T, config string) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "torpor.toml", "start_timeout = \"5m\"\n"+config+"\n[watchdog]\ninterval = \"never\"\n[rollout]\nsettle = \"1ms\"\n")
	return dir
}

func giteaBuild(t *testing.T) string {
	t.Helper()
	dir := newBuild(t, documented(t, "Gitea", "toml"))
	write(t, dir, "app.ini", documented(t, "Gitea", "ini"))
	rig.Must(t, os.Symlink("/payload/gitea", dir+"/gitea"))
	return dir
}

func djangoBuild(t *testing.T, config string) string {
	t.Helper()
	// This Python looks for time zones where it was installed. The file ends with its [env].
	dir := newBuild(t, config+`PYTHONTZPATH = "/payload/python/share/zoneinfo"`)
	run(t, "cp", "-R", "/payload/django/.", dir)
	write(t, dir, "mysite/hosted.py", documented(t, "Django", "python"))
	rig.Must(t, os.Symlink("/payload/python", dir+"/env"))
	return dir
}

func nodeREDBuild(t *testing.T) string {
	t.Helper()
	dir := newBuild(t, documented(t, "Node-RED", "toml"))
	write(t, dir, "settings.js", documented(t, "Node-RED", "js"))
	run(t, "torpor", "env", "set", "ADMIN_PASSWORD=only-for-this-test", "--secret", "--app", "node-red", "--new-app")
	rig.Must(t, os.Symlink("/payload/node_modules", dir+"/node_modules"))
	return dir
}

// deployBuild gives a build one host, which is deleted after the test.
func deployBuild(t *testing.T, dir, name string) host {
	t.Helper()
	h := host(name + ".localhost")
	run(t, "torpor", "deploy", dir, "--host", string(h))
	t.Cleanup(func() { h.delete(t) })
	return h
}

// addHost returns a sleeping host of an app, which is deleted after the test.
func addHost(t *testing.T, app, name string) host {
	t.Helper()
	h := host(name + ".localhost")
	run(t, "torpor", "host", "create", string(h), "--app", app)
	t.Cleanup(func() { h.delete(t) })
	return h
}
