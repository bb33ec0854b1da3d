package storetest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"torpor/internal/machine/wait"
	"torpor/internal/storage/store"
)

// The bucket of a FakeS3, and the keys in its Env.
const (
	Bucket    = "torpor"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
)

// FakeS3 is an in-memory S3 server on loopback, with one bucket. It accepts any keys.
type FakeS3 struct {
	server *httptest.Server
	delay  atomic.Int64
	down   atomic.Bool
	calls  atomic.Int64
}

// S3 starts a server that lasts as long as the test.
func S3(t testing.TB) *FakeS3 {
	t.Helper()
	f, next := &FakeS3{}, S3Handler(t)
	f.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.calls.Add(1)
		// The delay ends with the test: clean-ups that stop a node still need the store.
		if wait.For(r.Context(), t.Context().Done(), time.Duration(f.delay.Load())) != nil {
			return
		}
		if f.down.Load() {
			http.Error(w, "<Error><Code>ServiceUnavailable</Code><Message>down</Message></Error>", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		f.server.CloseClientConnections()
		f.server.Close()
	})
	return f
}

// S3Handler returns a bare S3 server with an empty Bucket, for a test to wrap.
func S3Handler(t testing.TB) http.Handler { return S3HandlerOf(t, Bucket) }

// S3HandlerOf is S3Handler for a bucket of another name.
func S3HandlerOf(t testing.TB, bucket string) http.Handler {
	t.Helper()
	backend := s3mem.New()
	if err := backend.CreateBucket(bucket); err != nil {
		t.Fatal(err)
	}
	return gofakes3.New(backend, gofakes3.WithoutVersioning()).Server()
}

// VersionedS3Handler is S3Handler with versioning on. versions counts the
// versions and delete markers whose keys contain the given text.
func VersionedS3Handler(t testing.TB) (handler http.Handler, versions func(text string) int) {
	t.Helper()
	backend := s3mem.New()
	enabled := gofakes3.VersioningConfiguration{Status: gofakes3.VersioningEnabled}
	if err := errors.Join(backend.CreateBucket(Bucket), backend.SetVersioningConfiguration(Bucket, enabled)); err != nil {
		t.Fatal(err)
	}
	handler = gofakes3.New(backend).Server()
	return handler, func(text string) (n int) {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/"+Bucket+"?versions", nil))
		for _, entry := range strings.Split(answer.Body.String(), "<Key>")[1:] {
			key, _, _ := strings.Cut(entry, "</Key>")
			if strings.Contains(key, text) {
				n++
			}
		}
		return n
	}
}

// URL is the value for --store.
func (f *FakeS3) URL() string { return S3URL(f.server.URL) }

// S3URL names a prefix of Bucket at endpoint.
func S3URL(endpoint string) string {
	return "s3://" + Bucket + "/cluster?endpoint=" + endpoint + "&region=us-east-1"
}

// Env is what a process needs in its environment to use the server.
func (f *FakeS3) Env() []string { return s3Env() }

// Open opens the store in this process. It calls SetEnv.
func (f *FakeS3) Open(t testing.TB) store.Store {
	t.Helper()
	SetEnv(t)
	return Open(t, f.URL())
}

// SetDelay delays each later request by d.
func (f *FakeS3) SetDelay(d time.Duration) { f.delay.Store(int64(d)) }

// SetDown makes the server answer 503 to everything, or work again.
func (f *FakeS3) SetDown(down bool) { f.down.Store(down) }

// Calls counts the HTTP requests received so far.
func (f *FakeS3) Calls() int64 { return f.calls.Load() }

// SetEnv gives this process the test keys and hides the machine's own AWS
// settings. Like t.Setenv, it cannot be used in a parallel test.
func SetEnv(t testing.TB) {
	t.Helper()
	for _, entry := range s3Env() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func s3Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_CA_BUNDLE=",
		"AWS_REGION=", "AWS_DEFAULT_REGION=", "AWS_ENDPOINT_URL=", "AWS_ENDPOINT_URL_S3=",
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=",
	}
}
