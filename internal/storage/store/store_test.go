package store_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"torpor/internal/core/fault"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var first = store.Enrollment{Cluster: "c", Number: 1}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// says wants an error that has the words, and matches neither ErrNotFound nor ErrFenced.
func says(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrFenced) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func allSay(t *testing.T, s store.Store, words string) {
	t.Helper()
	for _, err := range storetest.Errors(t.Context(), s, "a/", "k") {
		says(t, err, words)
	}
	says(t, store.Unfenced(t.Context(), s, first), words)
}

func TestDirectoryConforms(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) store.Store { return storetest.Dir(t) })
}

func TestS3Conforms(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) store.Store { return storetest.S3(t).Open(t) })
}

func TestURLsAreCheckedWithoutRepeatingSecrets(t *testing.T) {
	for _, url := range []string{"file:///a/b", "s3://bucket", "s3://bucket/A/b/?region=auto", "\ufeffs3://bucket/p?endpoint=http://127.0.0.1:1&region=r\r\n"} {
		must(t, store.CheckURL(url))
	}
	for _, url := range []string{
		"", "/abs", "file://rel/dir", "file:rel", "file://", "file:///a?x=1", "file:///a#b", "file:///a%00", "gs://bucket",
		"s3://", "s3://host:9000/bucket", "s3://bucket/a/../b", "s3://bucket/a//b", "s3://key:hush@bucket", "s3://key:hush/x@bucket",
		"s3://bucket?secret=hush", "s3://bucket?hush", "s3://bucket?region=a&region=b", "s3://bucket?region=", "s3://bucket?region=a/b",
		"s3://bucket?endpoint=localhost:1", "s3://bucket?endpoint=http://key:hush@localhost", "s3://bucket?region=a;hush",
		"s3://bucket?addressing=hush", "s3://bucket?credentials=hush",
	} {
		err := store.CheckURL(url)
		if fault.CodeOf(err) != fault.Invalid || !strings.Contains(err.Error(), "file:///abs/dir") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func TestAStoreKeepsItsFirstIdentity(t *testing.T) {
	s, ctx := storetest.Dir(t), t.Context()
	if id, err := store.Identify(ctx, s, ""); id != "" || err != nil {
		t.Fatalf("an empty store: %q, %v", id, err)
	}
	_, err := store.Identify(ctx, s, "one")
	says(t, err, "emptied, unmounted or replaced")
	if keys := storetest.Keys(t, s, "", ""); keys != nil {
		t.Errorf("Identify wrote %q", keys)
	}
	must(t, errors.Join(store.Initialize(ctx, s, "one"), store.Initialize(ctx, s, "one")))
	says(t, store.Initialize(ctx, s, "two"), "another cluster")
	_, err = store.Identify(ctx, s, "two")
	says(t, err, "not this cluster's")
	for _, want := range []string{"", "one"} {
		if id, err := store.Identify(ctx, s, want); id != "one" || err != nil {
			t.Errorf("wanting %q: %q, %v", want, id, err)
		}
	}
}

func TestANewerOrDamagedIdentityIsNeverOverwritten(t *testing.T) {
	s, ctx := storetest.Dir(t), t.Context()
	for text, words := range map[string]string{`{"format":7,"id":{}}`: "format 7", "": "damaged", `{"format":1}`: "damaged", `{"id":"a"}`: "damaged"} {
		must(t, s.Put(ctx, "store.json", []byte(text)))
		says(t, store.Initialize(ctx, s, "a"), words)
		if got, _ := store.Read(ctx, s, "store.json", 0, -1); string(got) != text {
			t.Errorf("%q became %q", text, got)
		}
	}
	must(t, s.Put(ctx, "store.json", []byte("\ufeff{\"format\":1,\r\n\"id\":\"a\"}\r\n")))
	_, err := store.Identify(ctx, s, "a")
	must(t, err)
}

func TestTheMarkerCheckIsTwoRequests(t *testing.T) {
	server := storetest.S3(t)
	s := server.Open(t)
	must(t, store.Enroll(t.Context(), s, first))
	before := server.Calls()
	must(t, store.Unfenced(t.Context(), s, first))
	if n := server.Calls() - before; n != 2 {
		t.Errorf("%d requests", n)
	}
	server.SetDown(true)
	says(t, store.Unfenced(t.Context(), s, first), "failing")
	server.SetDown(false)
	must(t, store.Unfenced(t.Context(), s, first))
}

func TestCallsAreCountedByResultAcrossReopening(t *testing.T) {
	registry := prometheus.NewRegistry()
	for range 2 {
		s, err := store.Open(t.Context(), store.DirURL(filepath.Join(t.TempDir(), "s")), store.Options{Create: true, Metrics: registry})
		must(t, err)
		storetest.Errors(t.Context(), s, "a/", "k")
		_, _ = s.Get(t.Context(), "none", 0, -1)
		must(t, s.Close())
		_ = s.Put(t.Context(), "k", nil)
	}
	families, err := registry.Gather()
	must(t, err)
	var twice []string
	var timed uint64
	for _, family := range families {
		for _, m := range family.GetMetric() {
			timed += m.GetHistogram().GetSampleCount()
			if family.GetName() == "torpor_store_calls_total" && m.GetCounter().GetValue() == 2 {
				twice = append(twice, m.GetLabel()[0].GetValue()+" "+m.GetLabel()[1].GetValue())
			}
		}
	}
	if want := []string{"delete ok", "folders ok", "get not-found", "get ok", "list ok", "put error", "put ok"}; !slices.Equal(twice, want) || timed != 14 {
		t.Errorf("counted %q and timed %d calls", twice, timed)
	}
}

func BenchmarkUnfencedInADirectory(b *testing.B) {
	s := storetest.Dir(b)
	must(b, store.Enroll(b.Context(), s, first))
	for b.Loop() {
		must(b, store.Unfenced(b.Context(), s, first))
	}
}
