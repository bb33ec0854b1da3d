package rig

import (
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Timeout bounds every wait. It is far above any normal delay, so that a busy
// machine fails no test.
const Timeout = 40 * time.Second

// Await returns once condition is true, and fails the test after Timeout.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !eventually(condition) {
		t.Fatalf("waited %s for %s", Timeout, what)
	}
}

func eventually(condition func() bool) bool {
	deadline := time.Now().Add(Timeout)
	pauses := backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: 25 * time.Millisecond}
	for !condition() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pauses.NextBackOff())
	}
	return true
}

// Background runs work in a goroutine, and returns a function that waits for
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
