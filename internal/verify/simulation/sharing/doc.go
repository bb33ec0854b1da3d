// Package sharing simulates several nodes that write, share and collect one
// host's history. It runs the shipped history package, the claim's functions and
// trust.MayDelete, and a seed decides the order of all calls to the store.
//
// It consists of tests, because only a test can wait for goroutines to block.
package sharing
