package pressure

import (
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

func TestALeakerIsRestartedAndItsNeighboursNoticeNothing(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, opts rig.Options) {
		opts.Flags = []string{"--max-memory=64MiB"}
		n := rig.Start(t, opts)
		n.Deploy(greedy(t), culprit, ada, bob)
		n.Post(culprit, "/notes", "kept").Is(t, http.StatusOK)
		// A leak is growth since the first reading, so that reading must not fall in the middle of it.
		rig.Await(t, "the culprit to be measured", func() bool { return n.Metric("torpor_hosts_memory_bytes") > 0 })
		check := writeSteadily(t, n)

		isKilled(t, n, "/leak?mib=80", "out-of-memory")
		rig.Equal(t, "the leaker's notes", n.Get(culprit, "/notes").Is(t, http.StatusOK).Body, "kept\n")
		showsProblem(t, n, "out-of-memory")
		rig.Equal(t, "hosts in trouble", n.Metric(`torpor_hosts_troubled{problem="out-of-memory"}`), 1)
		check()
		rig.Equal(t, "hosts put to sleep", n.Metric("torpor_hosts_displaced_total"), 0)

		n.Run("host", "sleep", culprit)
		showsProblem(t, n, "out-of-memory")
	})
}

func TestAHostsOwnMemoryLimitHolds(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, opts rig.Options) {
		n := rig.Start(t, opts)
		n.Deploy(greedy(t, "[limits]", `memory = "32MiB"`), culprit)
		rig.Contains(t, isKilled(t, n, "/leak?mib=48", "out-of-memory"), "[limits] memory")
		n.Get(culprit, "/").Is(t, http.StatusOK)
	})
}
