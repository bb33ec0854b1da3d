package accesslog

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// warnings is the node's log.
type warnings chan string

func (w warnings) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func open(t *testing.T, opts Options) (*Log, warnings) {
	t.Helper()
	said := make(warnings, 8)
	opts.MaxBytes, opts.Log = MinMaxBytes, slog.New(slog.NewTextHandler(said, nil))
	l, err := Open(opts)
	must(t, err)
	t.Cleanup(l.stop)
	return l, said
}

func request(l *Log, path string) {
	l.End(l.Begin(httptest.NewRequest(http.MethodGet, path, nil), "a.test", "192.0.2.1", time.Now()))
}

func flush(t *testing.T, l *Log) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); l.unfinished.Load() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the lines were not written")
		}
	}
}

func dropped(t *testing.T, l *Log) float64 {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(l.dropped)
	families, err := registry.Gather()
	must(t, err)
	return families[0].GetMetric()[0].GetCounter().GetValue()
}

func read(t *testing.T, path string) (entries []Entry) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	for line := range strings.Lines(string(content)) {
		var entry Entry
		must(t, json.Unmarshal([]byte(line), &entry))
		entries = append(entries, entry)
	}
	return entries
}

func TestALineHasNoSecretAndOnlyBoundedPlainText(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "http://me:secret@a.test/"+strings.Repeat("p", 9000)+"?key=secret", nil)
	r.Header = http.Header{
		"Cookie": {"secret"}, "Authorization": {"secret"}, "Referer": {"https://me:secret@b.test/secret?secret#secret"},
		"User-Agent": {"\"}\n{\x1b\x7f\u009b\u202e\xff"},
	}
	for _, queries := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "log")
		l, _ := open(t, Options{Path: path, Queries: queries})
		l.End(l.Begin(r, "a.test", "192.0.2.1", time.Now()))
		l.Close(t.Context())
		got := read(t, path)[0]
		if (got.Query == "key=secret") != queries {
			t.Errorf("with queries %v, the query is %q", queries, got.Query)
		}
		got.Query = ""
		if strings.Contains(fmt.Sprint(got), "secret") || got.Referer != "https://b.test" || len(got.Path) != maxPath+len("...") {
			t.Errorf("got %+v", got)
		}
		if want := `"}%0A{%1B%7F%C2%9B%E2%80%AE%FF`; got.UserAgent != want {
			t.Errorf("the user agent is %q, want %q", got.UserAgent, want)
		}
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
	}
}

func TestTheLogFollowsItsPathThroughEachKindOfRotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	l, _ := open(t, Options{Path: path})
	for name, rotate := range map[string]func(){
		"renamed":   func() { must(t, os.Rename(path, path+".1")) },
		"removed":   func() { must(t, os.Remove(path)) },
		"truncated": func() { must(t, os.Truncate(path, 0)) },
		"replaced": func() {
			must(t, os.Rename(path, path+".1"))
			must(t, os.WriteFile(path, nil, 0o640))
		},
	} {
		request(l, "/before")
		flush(t, l)
		rotate()
		request(l, "/"+name)
		flush(t, l)
		if got := read(t, path); len(got) != 1 || got[0].Path != "/"+name {
			t.Errorf("once the file was %s it has %+v", name, got)
		}
	}
}

func TestTheLogStaysWithinItsLimitAndKeepsTheNewestLines(t *testing.T) {
	const count = 1000
	path := filepath.Join(t.TempDir(), "log")
	l, _ := open(t, Options{Path: path})
	for i := range count {
		request(l, fmt.Sprintf("/%d/%s", i, strings.Repeat("x", 1500)))
	}
	l.Close(t.Context())
	for _, name := range []string{path, path + olderSuffix} {
		if info, err := os.Stat(name); err != nil || info.Size() > MinMaxBytes/2 {
			t.Fatalf("%s is %v, %v", name, info, err)
		}
	}
	kept := append(read(t, path+olderSuffix), read(t, path)...)
	for i, entry := range kept {
		if want := fmt.Sprintf("/%d/", count-len(kept)+i); !strings.HasPrefix(entry.Path, want) {
			t.Fatalf("line %d is for %.10s, want %s", i, entry.Path, want)
		}
	}
}

func TestAFileThatFailsCostsOnlyItsLines(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	path := filepath.Join(dir, "log")
	must(t, os.Mkdir(dir, 0o700))
	l, said := open(t, Options{Path: path})
	must(t, os.RemoveAll(dir))
	request(l, "/lost")
	if warning := <-said; !strings.Contains(warning, "lines=1") || !strings.Contains(warning, "no such file") {
		t.Errorf("the warning is %q", warning)
	}
	must(t, os.Mkdir(dir, 0o700))
	request(l, "/kept")
	l.Close(t.Context())
	if got, lost := read(t, path), dropped(t, l); len(got) != 1 || lost != 1 {
		t.Errorf("kept %+v, and dropped %v", got, lost)
	}
}

func TestAFileThatIsStuckHoldsUpNeitherRequestsNorTheShutdown(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	unread, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	l, said := open(t, Options{Path: path})
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	for range 2 * maxQueued {
		l.End(l.Begin(r, "a.test", "192.0.2.1", time.Now()))
	}
	if warning := <-said; !strings.Contains(warning, errSlow.Error()) || dropped(t, l) == 0 {
		t.Errorf("the warning is %q", warning)
	}
	over, cancel := context.WithCancel(t.Context())
	cancel()
	l.Close(over)
	var rest string
	for len(said) > 0 {
		rest += <-said
	}
	if !strings.Contains(rest, errShutdown.Error()) {
		t.Errorf("the last warnings are %q", rest)
	}
	must(t, unread.Close())
}
