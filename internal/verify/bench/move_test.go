//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestMoveUnderLoadHoldsRequestsBriefly(t *testing.T) {
	const rounds, writers, target = 10, 4, time.Second
	miss := misses(t)
	var sides []*side
	for _, size := range []int{1, 100} {
		c := trio(t, size)
		from, to, edge := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		var written atomic.Int64
		sides = append(sides, &side{name: fmt.Sprintf("%d MB", size), measure: func() time.Duration {
			var moved atomic.Bool
			var failure atomic.Pointer[rig.Reply]
			var running []func() time.Duration
			for range writers {
				running = append(running, rig.Background(func() (longest time.Duration) {
					for !moved.Load() && failure.Load() == nil {
						began := time.Now()
						if reply := edge.Post(travelling, "/rows", ""); reply.Err != nil || reply.Status != http.StatusOK {
							failure.Store(&reply)
						}
						longest = max(longest, time.Since(began))
						written.Add(1)
					}
					return longest
				}))
			}
			move := edge.Try("host", "move", travelling, "--node", to.Name)
			moved.Store(true)
			var longest time.Duration
			for _, wait := range running {
				longest = max(longest, wait())
			}
			move.Exits(t, 0)
			if reply := failure.Load(); reply != nil {
				t.Fatalf("a request failed during a move: %v", reply)
			}
			rig.Equal(t, "rows", edge.Get(travelling, "/rows").Is(t, http.StatusOK).Body, strconv.Itoa(size+int(written.Load())))
			from, to = to, from
			return longest
		}})
	}
	interleave(rounds, sides...)

	report(fmt.Sprintf("The slowest request of %d writers during a move", writers), sides...)
	if slowest := slices.Max(sides[0].times); slowest >= target {
		miss("a move of 1 MB held a request for %s; the target is under %s", slowest, target)
	}
}
