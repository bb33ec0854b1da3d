package rig

import (
	"os"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It is far above any honest delay, so that a busy
// machine fails no test.
const Patience = 40 * time.Second

// Await returns once holds does, and fails the test if it never does.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !eventually(holds) {
		t.Fatalf("waited %s for %s", Patience, what)
	}
}

func eventually(holds func() bool) bool {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Background runs work beside the test, and returns a function that waits for
// its result. Work must not call Fatal.
func Background[T any](work func() T) func() T {
	var result T
	done := make(chan struct{})
	go func() {
		defer close(done)
		result = work()
	}()
	return func() T {
		<-done
		return result
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// Contains ends the test unless text has every one of parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// NeedRoot skips the test for an ordinary user, and says why.
func NeedRoot(t testing.TB, why string) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root: " + why)
	}
}
