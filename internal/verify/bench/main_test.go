//go:build bench

// Package bench measures the release binary beside a baseline, one benchmark a
// file. They are written as tests, because each interleaves its own rounds and
// holds the result to a target.
package bench

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const warmUpRounds = 10

// side is one of the things that a benchmark compares.
type side struct {
	name    string
	measure func() time.Duration
	times   []time.Duration
}

// interleave measures every side once a round. The sides take turns to go
// first, so that each meets the same load and the same leftovers.
func interleave(rounds int, sides ...*side) {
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

// report prints the sides, each with the ratio of its median to the first one's.
func report(title string, sides ...*side) {
	fmt.Printf("\n%s\n%d rounds, %d cores, %s %s\n", title, len(sides[0].times), runtime.NumCPU(), runtime.Version(), runtime.GOARCH)
	fmt.Printf("%-32s %10s %10s %7s\n", "", "median", "p99", "ratio")
	for _, s := range sides {
		fmt.Printf("%-32s %7.2f ms %7.2f ms %7.2f\n", s.name, s.median(), s.quantile(0.99), s.median()/sides[0].median())
	}
	fmt.Println()
}
