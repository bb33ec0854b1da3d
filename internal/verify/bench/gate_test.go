//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestGateCostsLittleWithNothingToSave(t *testing.T) {
	const rounds, batch, target = 150, 100, 1.10
	miss := misses(t)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	for _, durability := range []string{"async", "sync"} {
		n.Deploy(workApp(t, durability, fmt.Sprintf("durability = %q", durability)), durability+".localhost")
		n.Post(durability+".localhost", "/rows", "").Is(t, http.StatusOK)
	}
	requests := func(durability, path string) *side {
		return &side{name: durability, measure: func() time.Duration {
			began := time.Now()
			for range batch {
				n.Get(durability+".localhost", path).Is(t, http.StatusOK)
			}
			return time.Since(began)
		}}
	}

	compare := func(name, path string) {
		ungated, gated := requests("async", path), requests("sync", path)
		interleave(scaled(t, rounds), ungated, gated)
		report(fmt.Sprintf("Nothing to save: %d requests that %s", batch, name), ungated, gated)
		if ratio := gated.median() / ungated.median(); ratio > target {
			miss("requests that %s take %.2f times as long with sync; the target is %.2f", name, ratio, target)
		}
	}
	compare("touch no data", "/ping")
	compare("read the database", "/rows")

	// A mapped write raises no event, so the gate has to look at such a file for every answer.
	for _, host := range []string{"async.localhost", "sync.localhost"} {
		for _, path := range []string{"/log", fmt.Sprint("/file?bytes=", megabyte), "/file/mapped"} {
			n.Post(host, path, "").Is(t, http.StatusOK)
		}
	}
	compare("touch no data, beside an open log and a mapped file", "/ping")
}
