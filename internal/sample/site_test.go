package sample

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func openSite(t *testing.T, path string) http.Handler {
	t.Helper()
	b, err := openBook(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.close(); err != nil {
			t.Error(err)
		}
	})
	return (&site{book: b, host: "ada.localhost", started: time.Now()}).routes()
}

func post(site http.Handler, text string) int {
	r := httptest.NewRequest(http.MethodPost, "/notes", strings.NewReader(url.Values{"text": {text}}.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	w := httptest.NewRecorder()
	site.ServeHTTP(w, r)
	return w.Code
}

func front(site http.Handler) string {
	w := httptest.NewRecorder()
	site.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func TestANoteIsKeptOnDiskAndShownAsText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	if code := post(openSite(t, path), "<b>hello</b>"); code != http.StatusSeeOther {
		t.Fatalf("signing answered %d", code)
	}
	page := front(openSite(t, path))
	if !strings.Contains(page, "&lt;b&gt;hello&lt;/b&gt;") || !strings.Contains(page, "ada.localhost") {
		t.Fatalf("the page lacks the escaped note or the hostname:\n%s", page)
	}
}

func TestEmptyAndOverlongNotesAreRefused(t *testing.T) {
	site := openSite(t, filepath.Join(t.TempDir(), "book.db"))
	for _, text := range []string{"", " \r\n", strings.Repeat("x", maxNote+1)} {
		if code := post(site, text); code != http.StatusBadRequest {
			t.Errorf("a note of %d bytes answered %d", len(text), code)
		}
	}
	if page := front(site); !strings.Contains(page, "No notes yet") {
		t.Fatalf("a refused note was kept:\n%s", page)
	}
}
