//go:build bench

// Package bench measures the release binary beside a baseline, one benchmark a
// file. They are written as tests, because each interleaves its own rounds and
// compares the result with a target.
package bench

import (
	"fmt"
	"math"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// workApp is the app of the replication benchmarks, with more lines for its torpor.toml.
func workApp(t *testing.T, name string, config ...string) rig.App {
	program := rig.Program(t, "./internal/verify/bench/workapp", "-tags=bench")
	return rig.App{Name: name, Program: program, Config: append(config, `health = "/ping"`)}
}

// misses returns a function that notes a missed target. The test fails only
// after the nodes started since have ended, because a node that ends in a
// failed test prints its log, which would bury the figures.
func misses(t *testing.T) (miss func(format string, args ...any)) {
	var missed []string
	t.Cleanup(func() {
		for _, text := range missed {
			t.Error(text)
		}
	})
	return func(format string, args ...any) { missed = append(missed, fmt.Sprintf(format, args...)) }
}

// timeWake times a request that must wake its host and be answered with body.
func timeWake(t *testing.T, n *rig.Node, host, path, body string) time.Duration {
	req := n.Request(http.MethodGet, host, path, "")
	began := time.Now()
	reply := rig.Fetch(coldClient, req)
	took := time.Since(began)
	rig.Equal(t, "the body", reply.Is(t, http.StatusOK).Body, body)
	rig.Equal(t, "the request waited for a wake", reply.Header.Get("Torpor-Wake") != "", true)
	return took
}

// timePost times a request that must be answered with the number answer.
func timePost(t *testing.T, n *rig.Node, host, path string, answer int) time.Duration {
	began := time.Now()
	reply := n.Post(host, path, "")
	took := time.Since(began)
	rig.Equal(t, "the body", reply.Is(t, http.StatusOK).Body, strconv.Itoa(answer))
	return took
}

// Every timed wake makes a new connection.
var coldClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// side is one of the things that a benchmark compares.
type side struct {
	name    string
	measure func() time.Duration
	times   []time.Duration
}

// interleave measures every side once a round. The sides take turns to go
// first, so that each meets the same load and the same leftovers.
func interleave(rounds int, sides ...*side) { takeTurns(min(10, 1+rounds/10), rounds, sides...) }

// takeTurns is interleave with a chosen number of rounds to discard.
func takeTurns(warmUpRounds, rounds int, sides ...*side) {
	for round := range warmUpRounds + rounds {
		for turn := range sides {
			s := sides[(round+turn)%len(sides)]
			if took := s.measure(); round >= warmUpRounds {
				s.times = append(s.times, took)
			}
		}
	}
}

// quantile is by nearest rank, in milliseconds.
func (s *side) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s.times))
	return sorted[int(math.Ceil(q*float64(len(sorted))))-1].Seconds() * 1000
}

func (s *side) median() float64 { return s.quantile(0.5) }

// mean is in milliseconds.
func (s *side) mean() float64 {
	var total time.Duration
	for _, took := range s.times {
		total += took
	}
	return total.Seconds() * 1000 / float64(len(s.times))
}

// reportMeans follows report where rare slow rounds matter, which a median hides.
func reportMeans(sides ...*side) {
	fmt.Printf("%-32s %10s %10s %7s\n", "", "mean", "slowest", "ratio")
	for _, s := range sides {
		fmt.Printf("%-32s %7.2f ms %7.2f ms %7.2f\n", s.name, s.mean(), s.quantile(1), s.mean()/sides[0].mean())
	}
	fmt.Println()
}

// report prints the sides, each with the ratio of its median to the first one's.
func report(title string, sides ...*side) {
	fmt.Printf("\n%s\n%d rounds, %d cores, %s %s\n", title, len(sides[0].times), runtime.NumCPU(), runtime.Version(), runtime.GOARCH)
	fmt.Printf("%-32s %10s %10s %7s\n", "", "median", "p99", "ratio")
	for _, s := range sides {
		fmt.Printf("%-32s %7.2f ms %7.2f ms %7.2f\n", s.name, s.median(), s.quantile(0.99), s.median()/sides[0].median())
	}
	fmt.Println()
}
