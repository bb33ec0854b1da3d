package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/storage/build"
	"torpor/internal/verify/images"
)

var here = Target{Architecture: runtime.GOARCH, Limits: build.DefaultLimits}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if fault.CodeOf(err) == fault.Internal || err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %s: %v; want %s", fault.CodeOf(err), err, text)
	}
}

// load reads an image as a deploy does, with more lines for its torpor.toml.
func load(t *testing.T, ref string, target Target, lines ...string) (*build.Source, error) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, config.FileName), []byte(strings.Join(lines, "\n")), 0o600))
	source, err := build.ScanWith(dir, config.Overrides{Name: "app", Image: ref})
	must(t, err)
	t.Cleanup(func() { must(t, source.Close()) })
	return source, AddTo(t.Context(), source, target, nil)
}

func inLayout(t *testing.T, image images.Image) string {
	dir := t.TempDir()
	image.WriteLayout(t, dir, "v1")
	return "oci:" + dir
}

func served(layers ...images.Layer) images.Image {
	return images.Image{Cmd: []string{"/app"}, Ports: []string{"80/tcp"}, Layers: layers}
}

// install sends a source to a new cache, and returns its image's root there.
func install(t *testing.T, source *build.Source) string {
	t.Helper()
	cache, err := build.Open(t.TempDir(), build.Limits{})
	must(t, err)
	var body bytes.Buffer
	must(t, source.WriteUpload(&body, source.Manifest().Contents(), nil))
	upload, err := cache.OpenUpload(source.Config.Name, source.ID, &body)
	must(t, err)
	draft, err := cache.Begin(source.ID, upload.Manifest)
	must(t, err)
	defer draft.Discard()
	must(t, upload.Each(draft.Add))
	_, err = draft.Install()
	must(t, err)
	if info, err := cache.Get(source.ID); err != nil || !reflect.DeepEqual(info.Config, source.Config) {
		t.Errorf("the node has %+v, %v; the deploy had %+v", info.Config, err, source.Config)
	}
	return cache.ImageRoot(source.ID)
}

// describe has a line for each entry below root. With full, it has modes, owners, link counts and times too.
func describe(t *testing.T, root string, full bool) (lines []string) {
	t.Helper()
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		line, stat := path[len(root)+1:], info.Sys().(*syscall.Stat_t)
		var detail []byte
		switch {
		case info.IsDir():
			line += "/"
		case info.Mode().IsRegular():
			detail, err = os.ReadFile(path)
			line += fmt.Sprintf("=%s*%d", detail, stat.Nlink)
		default:
			var target string
			target, err = os.Readlink(path)
			line += ">" + target
		}
		if full {
			line += fmt.Sprintf(" %o %d:%d", stat.Mode, stat.Uid, stat.Gid)
		}
		// A folder that the layers only imply has no time of its own.
		if full && !info.IsDir() {
			line += fmt.Sprint(" ", info.ModTime().Unix())
		}
		lines = append(lines, line)
		return err
	}))
	return lines
}

func file(name, text string) images.File { return images.File{Name: name, Text: text} }

var tricky = served(
	images.Layer{
		images.Folder("usr"), images.Folder("usr/lib"), images.Symlink("lib", "/usr/lib"), images.Symlink("up", "../../usr"),
		file("gone/deep/a", "a"), file("opaque/old", "old"), file("opaque/sub/old", "old"), file("was-file", "f"), file("was-folder/a", "a"),
		{Name: "z-first", Text: "linked", Mode: 0o600, UID: 33, GID: 44, Modified: time.Unix(99, 0)},
		images.HardLink("second", "z-first"), images.HardLink("third", "/z-first"), images.HardLink("fourth", "z-first"),
		{Name: "tmp", Type: tar.TypeDir, Mode: 0o1777}, {Name: "team", Type: tar.TypeDir, Mode: 0o2775, GID: 50},
	},
	images.Layer{
		file(".wh.gone", ""), file("opaque/sub/new", "new"), file("opaque/.wh..wh..opq", ""), file("opaque/later", "new"),
		file("lib/through", "absolute"), file("up/lib/above", "relative"), file("/rooted", "r"), file("./mine", "m"), file(".wh.mine", ""),
		images.Folder("was-file"), file("was-folder", "f"), file("third", "replaced"), file(".wh.z-first", ""), file("absent/.wh.x", ""),
		images.HardLink("lib/again", "lib/through"), {Name: "team", Type: tar.TypeDir, Mode: 0o750, UID: 1},
	},
	images.Layer{file("lib/.wh.above", "")},
)

func TestLayersAreFlattenedFromEverySource(t *testing.T) {
	const want = "fourth=linked*2 lib>/usr/lib mine=m*1 opaque/ opaque/later=new*1 opaque/sub/ opaque/sub/new=new*1 rooted=r*1 second=linked*2 team/ " +
		"third=replaced*1 tmp/ up>../../usr usr/ usr/lib/ usr/lib/again=absolute*2 usr/lib/through=absolute*2 was-file/ was-folder=f*1"
	registry, archive := images.Serve(t), filepath.Join(t.TempDir(), "image.tar")
	t.Setenv("DOCKER_CONFIG", registry.DockerConfig)
	tricky.WriteArchive(t, archive)
	index := registry.Push("team/wiki:both", images.Image{Architecture: "s390x"}, tricky)
	for _, ref := range []string{registry.Push("team/wiki:1", tricky), index, "docker-archive:" + archive, inLayout(t, tricky), inLayout(t, tricky) + ":v1"} {
		source, err := load(t, ref, here)
		must(t, err)
		if got := strings.Join(describe(t, install(t, source), false), " "); got != want {
			t.Errorf("%s has\n%s, want\n%s", ref, got, want)
		}
	}
}

func TestWhatABuildCannotKeepIsDropped(t *testing.T) {
	source, err := load(t, inLayout(t, served(images.Layer{
		{Name: "su", Mode: 0o6755, UID: 718322462, GID: 5, Modified: time.Unix(99, 0)}, {Name: "null", Type: tar.TypeChar},
	})), here)
	must(t, err)
	files := source.Manifest().Image.Files
	if e := files["su"]; len(files) != 1 || e.Mode != 0o755 || e.UID != nobody || e.GID != 5 || e.Modified.Unix() != 99 {
		t.Errorf("got %+v", files)
	}
}

func TestTheImageCompletesTheConfiguration(t *testing.T) {
	users := images.Layer{
		file("data/passwd", "root:x:0:0::/root:/bin/sh\ngit:x:1000:1001::/home/git/:/bin/sh\nbig:x:70000:0::/:"), images.Symlink("etc/passwd", "/data/passwd"),
		file("etc/group", "git:x:1001:\nwww:x:33:git"),
	}
	image := images.Image{
		Layers: []images.Layer{users}, Entrypoint: []string{"/init"}, Cmd: []string{"web"}, Env: []string{"A=1", "broken"}, WorkDir: "srv", User: "git",
		StopSignal: "3", Ports: []string{"22/tcp", "3000/tcp"}, Volumes: []string{"/data/", "data", "/run", "/cache"},
	}
	ref := inLayout(t, image)
	source, err := load(t, ref, here, "[data]", "scratch = ['/cache']")
	must(t, err)
	install(t, source)
	got := source.Config
	want := config.Image{
		Ref: ref, Digest: got.Image.Digest, Architecture: runtime.GOARCH, Command: []string{"/init", "web"}, Env: []string{"A=1"}, WorkDir: "/srv",
		UID: 1000, GID: 1001, Groups: []int{33}, Home: "/home/git", Volumes: []string{"/data"},
	}
	if !reflect.DeepEqual(got.Image, want) || got.Port != 3000 || got.StopSignal != "SIGQUIT" || got.Run != nil || len(want.Digest) != 71 {
		t.Errorf("got %+v", got)
	}
	source, err = load(t, ref, here, "port = 1", "stop_signal = 'int'", "run = ['./other']")
	if c := source.Config; err != nil || c.Port != 1 || c.StopSignal != "SIGINT" {
		t.Errorf("got %+v, %v", c, err)
	}
	for want, change := range map[string]func(*images.Image){
		"not known":     func(i *images.Image) { i.User = "ghost" },
		"id 70000":      func(i *images.Image) { i.User = "big" },
		"stop_signal":   func(i *images.Image) { i.StopSignal = "SIGRTMIN+3" },
		"provides /sys": func(i *images.Image) { i.Volumes = []string{"/sys/fs/cgroup"} },
		"no entrypoint": func(i *images.Image) { i.Entrypoint, i.Cmd = nil, nil },
	} {
		changed := image
		change(&changed)
		_, err := load(t, inLayout(t, changed), here)
		wantError(t, err, want)
	}
}

func TestThePortIsAskedForOnlyWhereTheImageLeavesItOpen(t *testing.T) {
	for _, c := range []struct{ ports, env, cmd, toml, want string }{
		{ports: "8080 53/udp", want: "8080"},
		{ports: "80/tcp 443/tcp 2019/tcp", want: "80"},
		{ports: "80/tcp 9000/tcp", want: "80"},
		{ports: "3000/tcp 9090/tcp", env: "PORT=3000", want: "3000"},
		{env: "PORT=5000", want: "5000"},
		{cmd: "serve $PORT", want: "0"},
		{ports: "80/tcp", toml: "run = ['serve', '${PORT}']", want: "0"},
		{toml: "listen = 'inherit'", want: "0"},
		{ports: "3000/tcp 9090/tcp", want: "exposes the ports 3000 9090; say which serves HTTP, with --port 3000"},
		{cmd: "serve $PORTAL", want: "exposes no TCP port"},
	} {
		image := images.Image{Ports: strings.Fields(c.ports), Env: strings.Fields(c.env), Cmd: []string{cmp.Or(c.cmd, "serve")}}
		source, err := load(t, inLayout(t, image), here, c.toml)
		if err != nil && (len(c.want) < 5 || !strings.Contains(err.Error(), c.want)) || err == nil && fmt.Sprint(source.Config.Port) != c.want {
			t.Errorf("%+v: port %d, %v", c, source.Config.Port, err)
		}
	}
}

func TestABadImageIsRefusedWithItsReason(t *testing.T) {
	for want, layer := range map[string]images.Layer{
		"escapes the image":      {file("a/../../x", "")},
		"hard link that escapes": {images.HardLink("x", "../etc/passwd")},
		"not a file of":          {images.HardLink("x", "/etc/passwd")},
		"too many symlinks":      {images.Symlink("loop", "loop"), file("loop/x", "")},
		"but is a file":          {file("a", ""), file("a/b", "")},
		"--max-build-size":       {file("a", "123456"), file("b", "123456")},
		"--max-build-files":      {file("a/b/c/d/e/f", "")},
	} {
		_, err := load(t, inLayout(t, served(layer)), Target{runtime.GOARCH, build.Limits{Bytes: 10, Files: 5}})
		wantError(t, err, want)
	}
	_, err := load(t, inLayout(t, images.Image{Architecture: "s390x"}), here)
	wantError(t, err, "it is for linux/s390x")
	_, err = load(t, inLayout(t, tricky)+":v2", here)
	wantError(t, err, "names these images: v1")
	_, err = load(t, "docker-archive:"+t.TempDir()+"/none.tar", here)
	wantError(t, err, "no such file")
	_, err = load(t, "Not A Name", here)
	wantError(t, err, "no valid reference")
}

func TestAChangedBlobInAFolderIsRefused(t *testing.T) {
	ref := inLayout(t, served(images.Layer{file("a", "a")}))
	blobs, err := filepath.Glob(strings.TrimPrefix(ref, "oci:") + "/blobs/sha256/*")
	must(t, err)
	var other bytes.Buffer
	must(t, images.Layer{file("a", "b")}.WriteTar(&other))
	for _, blob := range blobs {
		original, err := os.ReadFile(blob)
		must(t, err)
		changed := other.Bytes()
		if original[0] == '{' {
			changed = append(bytes.Clone(original), ' ')
		}
		must(t, os.WriteFile(blob, changed, 0o600))
		_, err = load(t, ref, here)
		wantError(t, err, "has the digest")
		must(t, os.WriteFile(blob, original, 0o600))
	}
}

func TestARegistrysFailuresAreExplained(t *testing.T) {
	registry := images.Serve(t)
	ref := registry.Push("wiki:1", served(images.Layer{file("a", strings.Repeat("text", 1000))}))
	elsewhere := registry.Push("wiki:2", images.Image{Architecture: "s390x"}, images.Image{Architecture: "riscv64"})
	refused := func(ref, want string) {
		t.Helper()
		_, err := load(t, ref, here)
		wantError(t, err, want)
	}
	t.Setenv("DOCKER_CONFIG", registry.ConfigWith("wrong"))
	refused(ref, "docker login "+registry.Address)
	t.Setenv("DOCKER_CONFIG", registry.DockerConfig)
	refused(ref+"0", "no such image")
	refused(registry.Address+"/wiki@sha256:"+strings.Repeat("0", 64), "no such image")
	refused(elsewhere, "it is for linux/s390x, linux/riscv64")

	inLayers := func(change func([]byte) []byte) {
		registry.Tamper(func(_ *http.Request, body []byte) []byte {
			if bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
				return change(body)
			}
			return body
		})
	}
	inLayers(func(body []byte) []byte { return body[:len(body)/2] })
	refused(ref, "cut short")
	// Gzip's own checksum does not cover the time in its header.
	inLayers(func(body []byte) []byte { return append(append(body[:4:4], 1), body[5:]...) })
	refused(ref, "checksum")
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func smallTree(t *testing.T) *tree {
	contents, err := newSpool()
	must(t, err)
	t.Cleanup(func() { must(t, contents.Close()) })
	return newTree(contents, build.Limits{Bytes: 1 << 20, Files: 100})
}

func TestALayerWithoutEndIsRefused(t *testing.T) {
	var huge bytes.Buffer
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 50}))
	wantError(t, smallTree(t).applyLayer(io.MultiReader(&huge, zeros{}), t.Context().Err), "--max-build-size")
	wantError(t, smallTree(t).applyLayer(zeros{}, t.Context().Err), "padding")
}
