//go:build full

package apps

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

const (
	user     = "alice"
	email    = "admin@example.com"
	password = "only-for-this-test"
)

// site is one host and a client that is logged in to it.
type site struct {
	t      *testing.T
	n      *rig.Node
	host   string
	header http.Header // sent with every request
}

func deploy(t *testing.T, n *rig.Node, build, host string) site {
	t.Helper()
	n.Run("deploy", build, "--host", host)
	return site{t: t, n: n, host: host, header: http.Header{}}
}

// setAdminPassword gives an app the secret that its recipe asks for.
func setAdminPassword(n *rig.Node, app string) {
	n.Run("env", "set", "ADMIN_PASSWORD="+password, "--secret", "--app", app)
}

// sibling creates a second host of an app.
func (s site) sibling(app string) site {
	s.t.Helper()
	other := site{t: s.t, n: s.n, host: "second-" + s.host, header: http.Header{}}
	s.n.Run("host", "create", other.host, "--app", app)
	return other
}

func (s site) exec(command ...string) {
	s.t.Helper()
	s.n.Run(append([]string{"exec", s.host, "--"}, command...)...)
}

func (s site) send(method, path, contentType, body string) rig.Reply {
	req := s.n.Request(method, s.host, path, body)
	req.Header = s.header.Clone()
	req.Header.Set("Content-Type", contentType)
	return s.n.Do(req)
}

func (s site) get(path string) rig.Reply { return s.send(http.MethodGet, path, "", "") }

// page is the body of a page that must exist.
func (s site) page(path string) string {
	s.t.Helper()
	return s.get(path).Is(s.t, http.StatusOK).Body
}

func (s site) post(path, json string) rig.Reply {
	return s.send(http.MethodPost, path, "application/json", json)
}

// upload posts a form with the field "text", and with the file text.bin in fileField.
func (s site) upload(path, fileField, text string) rig.Reply {
	return s.uploadFile(path, fileField, text, contents(text))
}

// uploadFile is upload with the caller's own file. Any goroutine may call it.
func (s site) uploadFile(path, fileField, text, content string) rig.Reply {
	var body strings.Builder
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile(fileField, text+".bin")
	if err != nil {
		return rig.Reply{Err: err}
	}
	_, err = io.WriteString(file, content)
	err = errors.Join(err, form.WriteField("text", text), form.Close())
	if err != nil {
		return rig.Reply{Err: err}
	}
	return s.send(http.MethodPost, path, form.FormDataContentType(), body.String())
}

// contents is the file that goes with a text: a megabyte that does not compress.
func contents(text string) string {
	file := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(text))).Read(file) // it never fails
	return string(file)
}

func checkContents(t *testing.T, text, got string) {
	t.Helper()
	describe := func(file string) string { return fmt.Sprintf("%d bytes, %x", len(file), sha256.Sum256([]byte(file))) }
	rig.Equal(t, "the file of "+text, describe(got), describe(contents(text)))
}

// folder is all that the node keeps of the host: its data folder, its HOME and the node's own records.
func (s site) folder() string { return filepath.Dir(s.n.HostDir(s.host)) }

// evict leaves the host's data in the store alone.
func (s site) evict() {
	s.t.Helper()
	if r := s.n.Host(s.host).Replication; !r.Healthy || len(r.Problems) > 0 {
		s.t.Fatalf("replication is not healthy: %+v", r)
	}
	s.n.Run("host", "evict", s.host)
	rig.Equal(s.t, "the state", s.n.Host(s.host).State, "stored")
	rig.Equal(s.t, "processes after the eviction", len(s.n.Processes(s.host)), 0)
	if left, err := os.ReadDir(s.n.HostDir(s.host)); len(left) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.t.Fatalf("the eviction left a local copy: %v, %v", left, err)
	}
}

// crash gives the host no last round, and loses its local folder.
func (s site) crash() {
	s.t.Helper()
	s.crashUnder(func() {})
}

// crashUnder is crash while clients write. It stops them once the daemon is dead.
func (s site) crashUnder(stopClients func()) {
	s.t.Helper()
	folder := s.folder()
	s.n.Kill()
	stopClients()
	rig.Await(s.t, "the app to die with the node", func() bool { return len(s.n.Processes(s.host)) == 0 })
	rig.Must(s.t, rig.RemoveAll(folder))
	s.n.Restart()
}

// outlivesItsFolder writes, takes the local copy away, and reads back all that
// was ever written: first by an eviction, then by a crash.
func (s site) outlivesItsFolder(write func(text string), read func(texts ...string)) {
	s.t.Helper()
	write("first")
	s.evict()
	read("first")

	write("second")
	s.crash()
	read("first", "second")
	s.n.Run("verify")
}
