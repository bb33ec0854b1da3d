//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestADeployToTenThousandSleepersTakesAboutAsLongAsToTen(t *testing.T) {
	const many, rounds = 10_000, 9
	miss := misses(t)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	version := 0
	deploys := func(app string, hosts int) *side {
		canary := "a." + app + ".localhost"
		n.Deploy(workApp(t, app), canary)
		var creating sync.WaitGroup
		for caller := range 64 {
			creating.Go(func() {
				for i := 1 + caller; i < hosts; i += 64 {
					if reply := n.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": "h%d.%s.localhost", "app": %[2]q}`, i, app)); reply.Status != http.StatusCreated {
						t.Errorf("create a host: %v", reply)
						return
					}
				}
			})
		}
		creating.Wait()
		return &side{name: fmt.Sprintf("%d sleeping hosts", hosts), measure: func() time.Duration {
			n.Run("host", "sleep", canary)
			version++
			next := workApp(t, app)
			next.Env = []string{fmt.Sprintf(`VERSION = "%d"`, version)}
			folder, wakes, began := n.Folder(next), n.Metric("torpor_wake_duration_seconds_count"), time.Now()
			n.Run("deploy", folder)
			took := time.Since(began)
			rig.Equal(t, "wakes in a deploy", n.Metric("torpor_wake_duration_seconds_count")-wakes, 1)
			return took
		}}
	}
	few, crowd := deploys("few", 10), deploys("crowd", many)
	reports := &side{name: fmt.Sprintf("its report, %d hosts", many), measure: func() time.Duration {
		began := time.Now()
		text := n.Run("rollout", "status", "crowd", "--json")
		took := time.Since(began)
		rig.Equal(t, "hosts in the report", len(rig.Decode[wire.Report](t, text).Hosts), many)
		return took
	}}
	interleave(rounds, few, crowd, reports)
	report("A deploy, with next to no time to settle", few, crowd, reports)
	if ratio := crowd.median() / few.median(); ratio > 2 {
		miss("a deploy to %d sleepers takes %.2f times as long as to 10; the target is 2", many, ratio)
	}
	if reports.median() >= 1000 {
		miss("the report takes %.0f ms; the target is under a second", reports.median())
	}
}
