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

func TestAppendCostsNoMoreForALargeLog(t *testing.T) {
	const rounds, line, target = 1000, 100, 1.5
	miss := misses(t)
	n := startWorkNode(t, rig.Options{Binary: rig.Production(t)})
	appender := func(host string, size int) *side {
		createWith(n, host, largeFile(t, "app.log", size))
		name := inMegabytes(size)
		size += line
		// The first append opens the log.
		rig.Equal(t, "the log's size", n.Post(host, "/log", "").Is(t, http.StatusOK).Body, strconv.Itoa(size))
		return &side{name: name, measure: func() time.Duration {
			size += line
			return timePost(t, n, host, "/log", size)
		}}
	}
	small := appender("small.localhost", scaled(t, megabyte))
	large := appender("large.localhost", scaled(t, gigabyte))
	flushDisks()
	showCounters := countReplication(n)
	interleave(scaled(t, rounds), small, large)

	report(fmt.Sprintf("An append of %d bytes to a log that stays open", line), small, large)
	reportMeans(small, large)
	showCounters()
	if ratio := large.median() / small.median(); ratio > target {
		miss("an append to %s takes %.2f times one to %s; the target is %.2f", large.name, ratio, small.name, target)
	}
	// A rare comparison of the whole log shows only in the mean.
	if ratio := large.mean() / small.mean(); ratio > target {
		miss("the mean append to %s takes %.2f times that to %s; the target is %.2f", large.name, ratio, small.name, target)
	}
}
