package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/build"
	"torpor/internal/verify/images"
	"torpor/internal/verify/rig"
)

func putFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		rig.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
	}
}

// upload deploys a folder to no host, and returns the build's id.
func upload(n *rig.Node, args ...string) string {
	return rig.JSON[wire.Rollout](n, append([]string{"deploy"}, args...)...).Build
}

// tinyFolder is an app that is never started.
func tinyFolder(t *testing.T, name string, files map[string]string) string {
	dir := rig.Dir(t)
	putFiles(t, dir, files)
	putFiles(t, dir, map[string]string{"torpor.toml": fmt.Sprintf("name = %q\nrun = ['/bin/true']\n", name)})
	return dir
}

func storedBytes(t *testing.T, n *rig.Node) (total int64) {
	t.Helper()
	for _, folder := range []string{"builds", "contents"} {
		rig.Must(t, filepath.Walk(filepath.Join(n.Data, "store", folder), func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				total += info.Size()
			}
			return err
		}))
	}
	return total
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return string(data)
}

func TestSecretsAndIgnoredFilesAreLeftOutAndNamed(t *testing.T) {
	n := start(t)
	dir := tinyFolder(t, "app", map[string]string{".env": "KEY=1", "lib/.git/HEAD": "x", "lib/code": "x", "logs/a": "x", ".dockerignore": "logs\n*.toml"})
	rig.Contains(t, n.Run("deploy", "--dry-run", dir), "lib/code", "lib/.git", "Nothing was sent")
	n.Refuses("not-found", "app", "show", "app")

	result := n.Try("deploy", "--json", dir).Exits(t, 0)
	rig.Contains(t, result.Stderr, "Left out: .env, lib/.git", "!.env to .torporignore", "Left out by .dockerignore: logs")
	unpacked := filepath.Join(n.Data, "builds", rig.Decode[wire.Rollout](t, result.Stdout).Build)
	for name, want := range map[string]bool{".env": false, "lib/.git": false, "logs": false, "lib/code": true} {
		_, err := os.Stat(filepath.Join(unpacked, name))
		rig.Equal(t, name+" is in the build", err == nil, want)
	}
}

func TestASmallChangeStoresLittleAndANodeWithNoCopyFetchesItWhole(t *testing.T) {
	n := start(t)
	large := noise(5 << 20)
	dir := tinyFolder(t, "app", map[string]string{"large": large, "small": "1"})
	first := upload(n, dir)
	before := storedBytes(t, n)
	putFiles(t, dir, map[string]string{"small": "2"})
	second := upload(n, dir)
	if added := storedBytes(t, n) - before; added > 2<<10 || before < 5<<20 {
		t.Errorf("the first build stored %d bytes, and the change %d", before, added)
	}
	old, err := os.Stat(filepath.Join(n.Data, "builds", first, "large"))
	rig.Must(t, err)
	rig.Equal(t, "links to the unchanged file", old.Sys().(*syscall.Stat_t).Nlink, 2)

	n.Shutdown()
	rig.Must(t, rig.RemoveAll(filepath.Join(n.Data, "builds")))
	n.Restart()
	n.Call(http.MethodGet, "/v1/builds/"+second, "").Is(t, http.StatusOK)
	fetched, err := os.ReadFile(filepath.Join(n.Data, "builds", second, "large"))
	rig.Must(t, err)
	rig.Equal(t, "the large file is whole", string(fetched) == large, true)
}

func TestAnArchiveIsTheSameBuildAndAnotherAppGetsNoFileByItsHash(t *testing.T) {
	n := start(t)
	files := map[string]string{"secret": "only for one app"}
	source, err := build.Scan(tinyFolder(t, "app", files))
	rig.Must(t, err)
	var archive strings.Builder
	rig.Must(t, source.WriteArchive(&archive, nil))
	n.Call(http.MethodPut, "/v1/builds/"+source.ID, archive.String()).Is(t, http.StatusOK)
	rig.Equal(t, "the build", upload(n, "--build", source.ID, "--app", "app"), source.ID)

	other, err := build.Scan(tinyFolder(t, "other", files))
	rig.Must(t, err)
	secret := other.Manifest().Files["secret"].Hash.String()
	var body strings.Builder
	rig.Must(t, other.WriteUpload(&body, []build.Content{other.Manifest().Files["torpor.toml"].Content}, nil))
	rig.Contains(t, n.Call(http.MethodPost, "/v1/apps/other/builds/"+other.ID+"/missing", body.String()).Is(t, http.StatusOK).Body, secret)
	rig.Contains(t, n.Call(http.MethodPut, "/v1/apps/other/builds/"+other.ID, body.String()).Body, "lacks the content")
	n.Call(http.MethodPut, "/v1/apps/app/builds/"+other.ID, body.String()).Is(t, http.StatusBadRequest)
}

func TestABuildIsLabelledDeployedAgainAndErased(t *testing.T) {
	const sleeper = "sleeper.localhost"
	n := start(t)
	dir := n.Folder(version("1"))
	putFiles(t, dir, map[string]string{"key.pem": noise(1 << 20)})
	leaked := upload(n, dir, "--label", "with the key", "--host", ada)
	n.Run("host", "create", sleeper, "--app", "app")
	rig.Equal(t, "the version", n.Info(sleeper).Version, "1")
	sleep(t, n, sleeper)
	rig.Contains(t, n.Refuses("conflict", "build", "erase", "app", leaked[:8]), "app runs it")

	clean := upload(n, n.Folder(version("2")))
	rig.Equal(t, "the build", upload(n, "--build", leaked[:8]), leaked)
	rig.Equal(t, "the version", n.Info(ada).Version, "1")
	upload(n, "--build", clean[:8], "--label", "clean")
	builds := rig.JSON[[]wire.Build](n, "build", "list", "app")
	rig.Equal(t, "the labels", builds[0].Label+", "+builds[1].Label, "with the key, clean")
	rig.Equal(t, "the first build has a date", builds[0].DeployedAt != nil, true)
	rig.Contains(t, n.Refuses("conflict", "build", "erase", "app", leaked[:8]), "torpor host wake "+sleeper)

	n.Run("host", "wake", sleeper)
	n.Refuses("not-found", "build", "erase", "other", leaked)
	before := storedBytes(t, n)
	rig.Await(t, "the erasure", func() bool { return n.Try("build", "erase", "app", leaked[:8]).Code == 0 })
	if freed := before - storedBytes(t, n); freed < 1<<20 {
		t.Errorf("only %d bytes left the store", freed)
	}
	left, err := filepath.Glob(filepath.Join(n.Data, "builds", "*"+leaked+"*"))
	rig.Must(t, err)
	rig.Equal(t, "copies on the node", len(left), 0)
	n.Refuses("not-found", "deploy", "--build", leaked, "--app", "app")
	n.Refuses("conflict", "rollout", "rollback", "app")

	n.Shutdown()
	rig.Must(t, rig.RemoveAll(filepath.Join(n.Data, "builds")))
	n.Restart()
	rig.Equal(t, "the version from the repacked store", n.Info(ada).Version, "2")
}

func TestAnImageBecomesABuildThatNeedsNoRegistry(t *testing.T) {
	rig.NeedRoot(t, "only root runs images")
	n, registry := start(t), images.Serve(t)
	if reply := n.Call(http.MethodGet, "/v1/build-target?image", ""); strings.Contains(reply.Body, "cannot run images") {
		t.Skip(reply.Body)
	}
	ref := registry.Push("team/wiki:1", images.Image{Cmd: []string{"/wiki"}, Ports: []string{"80/tcp"}, Layers: []images.Layer{
		{{Name: "wiki", Text: "program", Mode: 0o4750, UID: 7, GID: 8}},
	}})
	result := rig.Exec(append(n.ClientEnv(), registry.Env()), rig.Torpor(t), "deploy", "--json", "--image", ref, "--app", "wiki").Exits(t, 0)
	id := rig.Decode[wire.Rollout](t, result.Stdout).Build
	registry.Close()

	n.Shutdown()
	rig.Must(t, rig.RemoveAll(filepath.Join(n.Data, "builds")))
	n.Restart()
	described := rig.Decode[wire.Build](t, n.Call(http.MethodGet, "/v1/builds/"+id, "").Is(t, http.StatusOK).Body)
	rig.Contains(t, fmt.Sprint(described.Files, " ", described.Image, " ", described.Digest), "2 "+ref+" sha256:")
	var stat syscall.Stat_t
	rig.Must(t, syscall.Lstat(filepath.Join(n.Data, "builds", id+".image", "root", "wiki"), &stat))
	rig.Equal(t, "the mode and owner", fmt.Sprintf("%o %d:%d", stat.Mode&0o7777, stat.Uid, stat.Gid), "750 7:8")
}

func TestANodeThatCannotRunImagesSaysWhyBeforeTheImageIsRead(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Unprivileged: true})
	rig.Contains(t, n.Refuses("conflict", "deploy", "--image", "oci:"+rig.Dir(t), "--app", "wiki"), "cannot run images")
}
