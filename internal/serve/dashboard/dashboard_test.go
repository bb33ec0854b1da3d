package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(method, target, etag string) *httptest.ResponseRecorder {
	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	req, got := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	req.Header.Set("If-None-Match", etag)
	Wrap(api).ServeHTTP(got, req)
	return got
}

func TestFilesComeWithTheirTypeAndThePolicyAndCanBeCached(t *testing.T) {
	for target, media := range map[string]string{
		"/": "text/html", "/assets/main.js": "text/javascript", "/assets/pages/host.js": "text/javascript",
		"/assets/style/theme.css": "text/css", "/assets/icon.svg": "image/svg+xml",
	} {
		got := get(http.MethodGet, target, `"older"`)
		if header := got.Header(); got.Code != http.StatusOK || !strings.HasPrefix(header.Get("Content-Type"), media) ||
			!strings.Contains(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: got %d with %v", target, got.Code, header)
		}
		if again := get(http.MethodGet, target, got.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s: got %d for a file that the browser has", target, again.Code)
		}
	}
}

func TestAllElseIsLeftToTheAPI(t *testing.T) {
	for _, call := range []string{
		"GET /v1/hosts", "GET /healthz", "POST /", "GET /assets", "GET /assets/", "GET /assets/wire.d.ts", "GET /assets/../dashboard.go", "GET //",
	} {
		method, target, _ := strings.Cut(call, " ")
		if got := get(method, target, ""); got.Code != http.StatusTeapot {
			t.Errorf("%s: got %d", call, got.Code)
		}
	}
}
