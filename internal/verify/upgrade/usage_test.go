//go:build upgrade

package upgrade

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestUsageWaitsForANodeThatCanStoreItAndNamesTheNodeThatCountsNothing(t *testing.T) {
	const host = "billed.localhost"
	c := rig.Found(t, rig.Options{Binary: rig.OldRelease(t)}, "old", everyRole)
	c.Node("old").Deploy(rig.App{}, host)
	c.UseBinary(rig.Torpor(t))
	edge := c.Join("edge", "edge")
	edge.Get(host, "/ping").Is(t, http.StatusOK)
	edge.Shutdown()

	control := c.Join("control", "control")
	edge.Restart()
	rig.Await(t, "the request, and a note on the old node alone", func() bool {
		got := rig.JSON[wire.HostUsage](control, "usage", host, "--from", "24h ago")
		namesOld := slices.ContainsFunc(got.Incomplete, func(note string) bool { return strings.HasPrefix(note, "node old did not store") })
		return got.Requests == 1 && namesOld && len(got.Incomplete) == 1
	})
}
