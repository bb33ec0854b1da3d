//go:build full

package install

import (
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

func TestANodeWithNoQuorumLetsTheNextMachineBeStarted(t *testing.T) {
	t.Parallel()
	m := newManager(t)
	c := rig.Found(t, rig.Options{Env: m.env()}, "one", "control")
	m.hearsServing("one")
	one, two := c.Nodes[0], c.Join("two", "control")
	m.hearsServing("two")
	one.Kill()
	two.Kill()

	one.Launch()
	rig.Equal(t, "the message", m.next(), notServing)
	one.Call(http.MethodGet, "/readyz", "").Is(t, http.StatusServiceUnavailable)

	two.Restart()
	for m.next() != "READY=1\nSTATUS=Serving as one" {
	}
	one.Call(http.MethodGet, "/readyz", "").Is(t, http.StatusOK)
}
