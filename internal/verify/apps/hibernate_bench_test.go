//go:build full && bench

package apps

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestBenchHibernationAgainstAColdStart(t *testing.T) {
	const rounds, target = 11, 20
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	fmt.Printf("\nThe first answer, median of %d rounds\n%-16s %12s %12s %7s\n", rounds, "", "cold", "hibernated", "ratio")
	for _, app := range slowStarters(t, n) {
		s := deploy(t, n, app.build, app.host)
		after := func(verb string) time.Duration {
			n.Run("host", verb, app.host)
			began := time.Now()
			reply := s.get(app.path).Is(t, http.StatusOK)
			rig.Equal(t, "the request waited", reply.Header.Get("Torpor-Wake") != "", true)
			return time.Since(began)
		}
		var colds, thaws []time.Duration
		for range rounds {
			colds, thaws = append(colds, after("sleep")), append(thaws, after("hibernate"))
		}
		n.Run("host", "sleep", app.host)
		slices.Sort(colds)
		slices.Sort(thaws)
		cold, thaw := colds[rounds/2].Seconds()*1000, thaws[rounds/2].Seconds()*1000
		fmt.Printf("%-16s %9.1f ms %9.1f ms   1/%.0f\n", app.host, cold, thaw, cold/thaw)
		if cold/thaw < target {
			t.Errorf("%s answers in 1/%.0f of its cold start; the target is 1/%d", app.host, cold/thaw, target)
		}
	}
}
