// Package storetest has stores for tests, and the suite that every store passes.
package storetest

import (
	"testing"

	"torpor/internal/storage/store"
)

// Dir returns an empty directory store that lasts as long as the test.
func Dir(t testing.TB) store.Store {
	t.Helper()
	return Open(t, store.DirURL(t.TempDir()))
}

// Open opens the store at url until the test ends.
func Open(t testing.TB, url string) store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), url, store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() }) // the test may have closed it already
	return s
}
