//go:build bench

package bench

import (
	"net/http"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAThawCostsLittleMoreThanAWarmRequest(t *testing.T) {
	const frozen, rounds, target = "frozen.localhost", 200, 1.0
	miss := misses(t)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	n.Deploy(workApp(t, "warm"), warmHost)
	n.Deploy(workApp(t, "frozen", `freeze = "5ms"`), frozen)

	// Both sides begin after the same pause, since a processor that has been idle is slow to start.
	const pause = 20 * time.Millisecond
	warm := &side{name: "a warm request", measure: func() time.Duration {
		time.Sleep(pause)
		began := time.Now()
		rig.Fetch(coldClient, n.Request(http.MethodGet, warmHost, "/rows", "")).Is(t, http.StatusOK)
		return time.Since(began)
	}}
	thaw := &side{name: "a request that thaws", measure: func() time.Duration {
		rig.Await(t, "the host to freeze", func() bool {
			return rig.Decode[wire.Host](t, n.Call(http.MethodGet, "/v1/hosts/"+frozen, "").Body).State == "frozen"
		})
		time.Sleep(pause)
		return timeWake(t, n, frozen, "/rows", "0")
	}}
	interleave(rounds, warm, thaw)

	report("A thaw", warm, thaw)
	if over := thaw.median() - warm.median(); over > target {
		miss("a thaw takes %.2f ms more than a warm request; the target is %.0f ms", over, target)
	}
}
