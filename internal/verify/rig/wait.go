package rig

import (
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
