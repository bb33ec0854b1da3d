// Package dashboard tests the dashboard, and the calls that it is made from,
// against the real binary. The tests with a browser need the build tag "full".
package dashboard

import (
	"net/http"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// steady is an app whose hosts do not fall asleep by themselves during a test.
func steady(name string, args ...string) rig.App {
	return rig.App{Name: name, Args: args, Config: []string{`idle = "1h"`}}
}

// failWake leaves a host that has run before down, with the reason exited.
func failWake(n *rig.Node, host string) (cure func()) {
	n.Run("host", "sleep", host)
	cure = n.SetSwitch(host, "fail-start")
	n.Refuses("wake-failed", "host", "wake", host)
	n.AwaitState(host, "down")
	return cure
}

func newToken(n *rig.Node, args ...string) string {
	return rig.JSON[wire.Token](n, append([]string{"token", "create"}, args...)...).Secret
}

func getAs[T any](t *testing.T, n *rig.Node, token, path string) T {
	t.Helper()
	req := n.APIRequest(http.MethodGet, path, "")
	req.Header.Set("Authorization", "Bearer "+token)
	return rig.Decode[T](t, n.Do(req).Is(t, http.StatusOK).Body)
}
