package images

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const user = "deployer"

// Registry serves images on loopback to those who have its password.
type Registry struct {
	// Address is its host and port.
	Address string
	// DockerConfig is a folder whose config.json has the password. It is the value for DOCKER_CONFIG.
	DockerConfig string

	t        testing.TB
	server   *httptest.Server
	password string
	tamper   atomic.Pointer[func(*http.Request, []byte) []byte]
}

// Serve starts a registry, which ends with the test.
func Serve(t testing.TB) *Registry {
	t.Helper()
	r := &Registry{t: t, password: rand.Text()}
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.answer(inner, w, req) }))
	t.Cleanup(r.Close)
	r.Address = r.server.Listener.Addr().String()
	r.DockerConfig = r.ConfigWith(r.password)
	return r
}

func (r *Registry) answer(inner http.Handler, w http.ResponseWriter, req *http.Request) {
	if givenUser, password, _ := req.BasicAuth(); givenUser != user || password != r.password {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
		return
	}
	tamper := r.tamper.Load()
	if tamper == nil {
		inner.ServeHTTP(w, req)
		return
	}
	whole := httptest.NewRecorder()
	inner.ServeHTTP(whole, req)
	for key, values := range whole.Header() {
		w.Header()[key] = values
	}
	w.WriteHeader(whole.Code)
	_, _ = w.Write((*tamper)(req, whole.Body.Bytes())) // the client may have left
}

// Tamper has change replace the body of each later answer. The headers stay, so a shorter body is a cut download.
func (r *Registry) Tamper(change func(req *http.Request, body []byte) []byte) {
	r.tamper.Store(&change)
}

// Close takes the registry away. It may be called again.
func (r *Registry) Close() { r.server.Close() }

// Env returns the variable with which a command finds the password.
func (r *Registry) Env() string { return "DOCKER_CONFIG=" + r.DockerConfig }

// ConfigWith returns a folder like DockerConfig that has another password.
func (r *Registry) ConfigWith(password string) string {
	r.t.Helper()
	dir := r.t.TempDir()
	text := fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, r.Address, base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
	must(r.t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(text), 0o600))
	return dir
}

// Push stores an image under a name like "team/wiki:1", and returns its full reference.
// Several images are the platforms of one index.
func (r *Registry) Push(repositoryAndTag string, platforms ...Image) string {
	r.t.Helper()
	full := r.Address + "/" + repositoryAndTag
	ref, err := name.ParseReference(full)
	must(r.t, err)
	login := remote.WithAuth(&authn.Basic{Username: user, Password: r.password})
	direct := remote.WithTransport(r.server.Client().Transport)
	if len(platforms) == 1 {
		must(r.t, remote.Write(ref, platforms[0].assemble(r.t), login, direct))
		return full
	}
	var index v1.ImageIndex = empty.Index
	for _, image := range platforms {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image.assemble(r.t), Descriptor: v1.Descriptor{Platform: image.platform()}})
	}
	must(r.t, remote.WriteIndex(ref, index, login, direct))
	return full
}
