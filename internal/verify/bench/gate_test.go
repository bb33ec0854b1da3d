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
	const rounds, batch, target = 300, 100, 1.10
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

	for _, work := range []struct{ name, path string }{{"touch no data", "/ping"}, {"read the database", "/rows"}} {
		ungated, gated := requests("async", work.path), requests("sync", work.path)
		interleave(rounds, ungated, gated)
		report(fmt.Sprintf("Nothing to save: %d requests that %s", batch, work.name), ungated, gated)
		if ratio := gated.median() / ungated.median(); ratio > target {
			miss("requests that %s take %.2f times as long with sync; the target is %.2f", work.name, ratio, target)
		}
	}
}
