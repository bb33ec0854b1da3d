package e2e

import (
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestTheListOfHostsIsNarrowedByStateAndByProblem(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{})
	n.Deploy(rig.App{}, ada, bob)
	n.Run("host", "stop", bob)
	// A host that was stopped on purpose is down, and has no problem.
	for filter, want := range map[string]string{"--state=awake": ada, "--state=down": bob, "--problem=any": "", "--problem=crashed": ""} {
		var names []string
		for _, host := range rig.JSON[[]wire.Host](n, "host", "list", filter) {
			names = append(names, host.Name)
		}
		rig.Equal(t, filter, strings.Join(names, " "), want)
	}
	rig.Contains(t, n.Refuses("invalid", "host", "list", "--state", "dozing"), "dozing", "asleep")
	rig.Contains(t, n.Refuses("invalid", "host", "list", "--problem", "crashd"), "crashd", "crashed")
}
