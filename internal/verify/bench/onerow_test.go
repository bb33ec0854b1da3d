//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestOneRowWriteKeepsUpWithTheRelease(t *testing.T) {
	// A write adds a page or more to the WAL, and SQLite checkpoints at 1,000 pages: twice or more in a comparison.
	const host, writes, target = "work.localhost", 2100, 1.10
	for _, size := range []int{scaled(t, megabyte), scaled(t, gigabyte)} {
		t.Run(inMegabytes(size), func(t *testing.T) {
			miss := misses(t)
			released := startWorkNode(t, rig.Options{Binary: rig.OldRelease(t)})
			current := startWorkNode(t, rig.Options{Binary: rig.Production(t)})
			createWith(released, host, largeDatabase(t, size))
			createWith(current, host, largeDatabase(t, size))

			for _, connections := range []string{"kept", "per-request"} {
				before := rowWriter(t, "release "+rig.OldVersion, released, host, connections)
				now := rowWriter(t, "this build", current, host, connections)
				flushDisks()
				showCounters := countReplication(current)
				interleave(scaled(t, writes), before, now)

				title := fmt.Sprintf("A one-row write at %s, with %s connections", inMegabytes(size), connections)
				report(title, before, now)
				reportMeans(before, now)
				showCounters()
				if ratio := now.median() / before.median(); ratio > target {
					miss("%s: the median is %.2f times the release's; the target is %.2f", title, ratio, target)
				}
				if ratio := now.mean() / before.mean(); ratio > target {
					miss("%s: the mean is %.2f times the release's; the target is %.2f", title, ratio, target)
				}
			}
		})
	}
}

// rowWriter tells the app how to connect, and makes a first write, which may have to save the whole database.
func rowWriter(t *testing.T, name string, n *rig.Node, host, connections string) *side {
	n.Post(host, "/connections/"+connections, "").Is(t, http.StatusOK)
	row, err := strconv.Atoi(n.Post(host, "/rows", "").Is(t, http.StatusOK).Body)
	rig.Must(t, err)
	return &side{name: name, measure: func() time.Duration {
		row++
		return timePost(t, n, host, "/rows", row)
	}}
}
