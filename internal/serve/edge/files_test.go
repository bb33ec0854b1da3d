package edge

import (
	"compress/gzip"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"torpor/internal/core/config"
	"torpor/internal/network/admission"
)

// filed is a rig whose host has static folders. Its app answers "app".
type filed struct {
	*rig
	config config.Config
	root   string
}

func (f *filed) Admit(ctx context.Context, req admission.Request) (*admission.Ticket, error) {
	if folder, name, found := f.config.StaticFile(req.Method, req.Path); found && !req.NoFile {
		return nil, &admission.StaticFile{Build: "b1", Folder: folder, Name: name, Builds: f}
	}
	return f.rig.Admit(ctx, req)
}

func (f *filed) Root(_ context.Context, _ string, image bool) (string, error) {
	if image {
		return filepath.Join(f.root, "image"), nil
	}
	return filepath.Join(f.root, "build"), nil
}

// newFiled takes the files of "build" and "image". A content that begins with "->" makes a symlink.
func newFiled(t *testing.T, files map[string]string) *filed {
	f := &filed{root: t.TempDir()}
	f.config.Static = []config.Static{{Prefix: "/image", Folder: "/www"}, {Prefix: "/top", Folder: "."}, {Prefix: "/s", Folder: "public"}}
	for name, content := range files {
		name = filepath.Join(f.root, name)
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, link := strings.CutPrefix(content, "->"); link {
			check(t, os.Symlink(strings.ReplaceAll(target, "ROOT", f.root), name))
		} else {
			check(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	f.rig = newRig(t, func(w http.ResponseWriter, _ *http.Request) { say(w, "app") })
	f.server.hosts = f
	return f
}

func (g *rig) getWith(client *http.Client, path string, fields ...string) reply {
	g.t.Helper()
	req := g.request(http.MethodGet, path, nil)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		req.Header.Add(name, value)
	}
	return g.do(client, req)
}

func TestOnlyVisibleFilesOfTheFolderAreServed(t *testing.T) {
	f := newFiled(t, map[string]string{
		"outside": "secret", "build/private": "secret", "build/public2/a": "secret", "build/public/.env": "secret", "build/public/.git/config": "secret",
		"build/torpor.toml": "->public/settings", "build/public/settings": "secret", "build/public/sub/torpor.toml": "secret",
		"build/public/a b.txt": "file", "build/public/.well-known/id": "file", "build/public/sub/index.html": "file", "build/public/near": "->sub/index.html",
		"build/public/up": "->../private", "build/public/far": "->ROOT/outside", "build/public/above": "->../..", "build/public/dot": "->.env",
		"build/public/beside": "->../public2", "build/public/loop": "->loop", "build/public/a b.txt.gz": "->../private",
		"image/www": "->/srv", "image/srv/a": "file", "image/srv/b": "->/srv/a", "image/srv/c": "->/etc/key", "image/etc/key": "secret",
	})
	for want, paths := range map[string][]string{
		"file": {"/s/a%20b.txt?v=1", "/s/.well-known/id", "/s/near", "/top/public/near", "/image/a", "/image/b"},
		"app": {
			"/s", "/s/", "/s/sub", "/s/sub/", "/s/missing", "/s/near/x", "/s/.env", "/s/%2eenv", "/s/.git/config", "/s/dot",
			"/s/../private", "/s/%2e%2e/private", "/s/..%2fprivate", "/s/up", "/s/far", "/s/above/outside", "/s/beside/a", "/s/loop",
			"/top/torpor.toml", "/s/settings", "/s/sub/torpor.toml", "/s/a%00", "/s/" + strings.Repeat("a", 300), "/image/c",
		},
	} {
		for _, path := range paths {
			equal(t, path, f.send(head("GET "+path, "Accept-Encoding: gzip")).reply().text(), want)
		}
	}
	equal(t, "a POST", f.send(head("POST /s/near")).reply().text(), "app")
}

func TestStaticFilesHaveRangesValidatorsAndTypes(t *testing.T) {
	files := map[string]string{"small.css": "0123456789", "large.css": strings.Repeat("0123456789", 30_000)}
	f := newFiled(t, map[string]string{
		"build/public/small.css": files["small.css"], "build/public/large.css": files["large.css"],
		"build/public/empty.woff2": "", "build/public/page": "<html>",
	})
	overBothProtocols(t, func(t *testing.T, client *http.Client) {
		for name, content := range files {
			path := "/s/" + name
			whole := f.get(client, path)
			tag := whole.Header.Get("ETag")
			equal(t, "the whole is right", whole.text() == content, true)
			equal(t, "the type", whole.Header.Get("Content-Type"), "text/css; charset=utf-8")
			equal(t, "the build", whole.Header.Get("Torpor-Build"), "b1")
			headOnly := f.do(client, f.request(http.MethodHead, path, nil))
			equal(t, "the length of a HEAD", headOnly.Header.Get("Content-Length"), strconv.Itoa(len(content)))
			equal(t, "a range", f.getWith(client, path, "Range: bytes=2-4", "If-Range: "+tag, "Accept-Encoding: gzip").text(), "234")
			equal(t, "a range of another version", len(f.getWith(client, path, "Range: bytes=2-4", `If-Range: "old"`).text()), len(content))
			for field, want := range map[string]int{
				"If-None-Match: " + tag: 304, `If-None-Match: "old"`: 200, `If-Match: "old"`: 412, "Range: bytes=999999-": 416,
			} {
				got := f.getWith(client, path, field)
				got.text()
				equal(t, field, got.StatusCode, want)
			}
		}
		equal(t, "a font's type", f.get(client, "/s/empty.woff2").Header.Get("Content-Type"), "font/woff2")
		equal(t, "a sniffed type", f.get(client, "/s/page").Header.Get("Content-Type"), "text/html; charset=utf-8")
	})
	equal(t, "requests for the app", f.admits.Load(), 0)
}

func TestStaticFilesAreCompressedForClientsThatAcceptIt(t *testing.T) {
	script := strings.Repeat("let a = 1;\n", 30_000)
	f := newFiled(t, map[string]string{
		"build/public/a.js": script, "build/public/a.png": script,
		"build/public/b.js": "plain", "build/public/b.js.br": "br", "build/public/b.js.gz": "gzip",
	})
	client := newClient(t, 1)
	packed, plain := f.getWith(client, "/s/a.js", "Accept-Encoding: br, GZIP;q=0.5"), f.get(client, "/s/a.js")
	unpacked, err := gzip.NewReader(packed.Body)
	check(t, err)
	content, err := io.ReadAll(unpacked)
	check(t, err)
	equal(t, "the content is right", string(content) == script, true)
	equal(t, "the forms share a tag", packed.Header.Get("ETag") == plain.Header.Get("ETag"), false)
	equal(t, "Vary", plain.Header.Get("Vary"), "Accept-Encoding")
	equal(t, "a picture's coding", f.getWith(client, "/s/a.png", "Accept-Encoding: gzip").Header.Get("Content-Encoding"), "")
	for accepted, want := range map[string]string{"gzip, br": "br", "gzip, br;q=0.0": "gzip", "zstd": "plain"} {
		got := f.getWith(client, "/s/b.js", "Accept-Encoding: "+accepted)
		equal(t, accepted, got.text(), want)
		equal(t, "the coding", got.Header.Get("Content-Encoding"), strings.TrimPrefix(want, "plain"))
	}
}

func TestAFileThatHasLeftTheDiskIsLeftToTheApp(t *testing.T) {
	f := newFiled(t, map[string]string{"build/public/a.png": strings.Repeat("a", 300_000)})
	client := newClient(t, 1)
	equal(t, "the length", len(f.get(client, "/s/a.png").text()), 300_000)
	check(t, os.RemoveAll(filepath.Join(f.root, "build")))
	got := f.get(client, "/s/a.png")
	equal(t, "the answer", got.text()+got.Header.Get("ETag"), "app")
}

func TestFilesOfEverySizeArriveWholeOnOneConnection(t *testing.T) {
	files := map[string]string{}
	for _, size := range []int{0, 3900, serverBuffer, serverBuffer + 1, 9000, filePiece + 1, 3*filePiece + 7} {
		content := make([]byte, size)
		_, _ = rand.Read(content) // it never fails
		files["build/public/"+strconv.Itoa(size)] = string(content)
	}
	f := newFiled(t, files)
	client := f.send("")
	for name, content := range files {
		line := "GET /top/" + strings.TrimPrefix(name, "build/")
		client.send(head(line))
		equal(t, name, client.reply().text() == content, true)
		if len(content) > 0 {
			client.send(head(line, "Range: bytes=5-"))
			equal(t, "a range of "+name, client.reply().text() == content[5:], true)
			client.send(head(line, "Range: bytes=0-1,5-"))
			equal(t, "two ranges of "+name, strings.Contains(client.reply().text(), content[5:]), true)
		}
	}
}
