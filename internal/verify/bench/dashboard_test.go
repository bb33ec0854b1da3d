//go:build bench

package bench

import (
	"flag"
	"fmt"
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

var listedHosts = flag.Int("listed", 100_000, "the number of hosts behind the dashboard's calls")

func TestTheDashboardsCallsStayQuick(t *testing.T) {
	const fewHosts, rounds = 1000, 100
	// Only a search looks at every host. It may grow with them, but by less than they do.
	const flatTarget = 1.5
	searchTarget := max(flatTarget, float64(*listedHosts)/fewHosts/2)
	miss := misses(t)
	few, crowd := startWeighed(t), startWeighed(t)
	for n, size := range map[*rig.Node]int{few.Node: fewHosts, crowd.Node: *listedHosts} {
		n.Deploy(tinyApp(t), tenant(0))
		createTenants(t, n, "", 1, size)
	}
	for _, call := range []struct {
		title, path, answer string
		target              float64
	}{
		{"A page from the middle of the list", "/v1/hosts?limit=50&after=" + tenant(5), `"next"`, flatTarget},
		{"A search that looks at every name", "/v1/hosts?limit=50&search=" + tenant(999), tenant(999), searchTarget},
		{"The hosts that are awake", "/v1/hosts?limit=50&state=awake", tenant(0), flatTarget},
		{"The summary", "/v1/summary", `"awake":1`, flatTarget},
	} {
		sideOf := func(n weighed, size int) *side {
			return &side{name: fmt.Sprintf("%d hosts", size), measure: func() time.Duration {
				began := time.Now()
				reply := n.Call(http.MethodGet, call.path, "")
				took := time.Since(began)
				rig.Contains(t, reply.Is(t, http.StatusOK).Body, call.answer)
				return took
			}}
		}
		small, large := sideOf(few, fewHosts), sideOf(crowd, *listedHosts)
		interleave(rounds, small, large)
		report(call.title, small, large)
		if ratio := large.median() / small.median(); ratio > call.target {
			miss("%s takes %.2f times as long as with %d hosts; the target is %.1f", call.title, ratio, fewHosts, call.target)
		}
	}
}
