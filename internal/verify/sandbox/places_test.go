package sandbox

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestAWriteBesideTheCodeIsRefusedOrSaved(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		deploy := func(logo string, config ...string) {
			dir := n.Folder(app(t, config))
			rig.Must(t, os.Mkdir(filepath.Join(dir, "uploads"), 0o755))
			rig.Must(t, os.WriteFile(filepath.Join(dir, "uploads", "logo"), []byte(logo), 0o644))
			n.Run("deploy", dir, "--host", ada)
		}
		deploy("first")
		refused(t, write(n, ada, "uploads/x", "ada's"), "read-only file system")

		const places = `data = {paths = ["uploads", "/srv/wiki/pages"], scratch = ["tmp"], exclude = ["/srv/wiki/pages/*.part"]}`
		deploy("second", places)
		n.Run("host", "create", bob, "--app", "app")
		saved := []string{"uploads/x", "/srv/wiki/pages/x"}
		unsaved := []string{"tmp/x", "/srv/wiki/pages/x.part"}
		for _, path := range append(saved, unsaved...) {
			write(n, ada, path, "ada's").Is(t, http.StatusOK)
			refused(t, read(n, bob, path), "no such file")
		}
		check := func(host string) {
			t.Helper()
			for _, path := range saved {
				rig.Equal(t, path, read(n, host, path).Is(t, http.StatusOK).Body, "ada's")
			}
			for _, path := range unsaved {
				refused(t, read(n, host, path), "no such file")
			}
			rig.Equal(t, "the file that the folder began with", read(n, host, "uploads/logo").Body, "second")
		}

		folder := filepath.Dir(n.HostDir(ada))
		n.Kill()
		rig.Await(t, "the app to die with the node", func() bool { return len(n.Processes(ada)) == 0 })
		rig.Must(t, rig.RemoveAll(folder))
		n.Restart()
		check(ada)
		deploy("third", places)
		n.Run("host", "evict", ada)
		check(ada)

		export := filepath.Join(rig.Dir(t), "ada.tar")
		n.Run("host", "export", ada, "--out", export)
		n.Run("host", "create", "copy.localhost", "--app", "app", "--import", export)
		check("copy.localhost")
		write(n, "copy.localhost", "uploads/x", "the copy's").Is(t, http.StatusOK)
	})
}

func TestCheckNamesEachRefusedWriteWithTheLineThatMendsIt(t *testing.T) {
	t.Parallel()
	n := rig.Prepare(t, rig.Options{})
	check := func(config ...string) string {
		dir := n.Folder(app(t, config, "-writes=uploads/2026/x:storage/logs/x:/var/lib/probe-app/x:/tmp/x:${DATA_DIR}/x"))
		rig.Must(t, os.Mkdir(filepath.Join(dir, "storage"), 0o755))
		return n.Run("check", dir)
	}
	report := check()
	rig.Contains(t, report, "two at once", `paths = ["uploads"]`, `scratch = ["storage/logs"]`, `paths = ["/var/lib/probe-app"]`, "could not write")
	rig.Equal(t, "the places named", strings.Count(report, "read-only:"), 3)

	report = check(`data = {paths = ["uploads", "/var/lib/probe-app"], scratch = ["storage/logs"]}`)
	rig.Equal(t, "the places named after the advice", strings.Count(report, "read-only:"), 0)
}

func TestCheckFindsAPortThatTwoHostsCannotShare(t *testing.T) {
	t.Parallel()
	n := rig.Prepare(t, rig.Options{})
	dir := n.Folder(app(t, []string{`network.mode = "host"`}, "-also="+rig.FreeAddress(t)))
	rig.Contains(t, n.Try("check", dir).Exits(t, 1).Text(), `failed at the step "two at once"`, "address already in use")
}
