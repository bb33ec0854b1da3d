//go:build full

package dashboard

import (
	"fmt"
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

// release is a version of an app that fails if it is not the first and its host has the switch fail-new.
func release(t *testing.T, name, version, settle string, args ...string) rig.App {
	return rig.App{
		Name: name, Program: rig.Program(t, "./internal/verify/rollouts/releaseapp"), Args: append([]string{"-version", version}, args...),
		Config: []string{`health = "/ping"`, `idle = "1h"`, "[rollout]", fmt.Sprintf("settle = %q", settle)},
	}
}

func createHosts(t *testing.T, n *rig.Node, app, pattern string, count int) {
	for i := range count {
		n.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": %q}`, fmt.Sprintf(pattern, i), app)).Is(t, http.StatusCreated)
	}
}

// busyCluster has something on every page: a host that is down, a failed rollout, and an operation that waits for an operator.
func busyCluster(t *testing.T, tenants, wakes int) *rig.Cluster {
	c := rig.Found(t, rig.Options{}, "n1", "control,worker,edge")
	c.Join("n2", "control,worker,edge")
	c.Join("n3", "control,worker,edge")
	n := c.Node("n1")
	n.Deploy(steady("notes"), "acme.notes.example")
	n.Deploy(release(t, "shop", "1", "1ms"), "globex.shop.example")
	n.Deploy(release(t, "wiki", "1", "1ms"), "initech.wiki.example")
	n.Run("host", "alias", "add", "acme.notes.example", "notes.acme.example")
	for app, share := range map[string]int{"notes": 1, "shop": 2, "wiki": 5} {
		createHosts(t, n, app, "team-%03d."+app+".example", tenants/share)
	}
	for i := range wakes {
		n.Get(fmt.Sprintf("team-%03d.notes.example", i), "/").Is(t, http.StatusOK)
		if i%3 == 0 {
			n.Get(fmt.Sprintf("team-%03d.shop.example", i/3), "/").Is(t, http.StatusOK)
		}
	}
	for range 2 * wakes {
		n.Call(http.MethodPost, "/v1/hosts/acme.notes.example/sleep", "").Is(t, http.StatusOK)
		n.Post("acme.notes.example", "/rows", "a note").Is(t, http.StatusOK)
	}
	failWake(c.Node(n.Host("team-000.notes.example").Node), "team-000.notes.example")
	n.Refuses("deploy-failed", "deploy", n.Folder(release(t, "wiki", "2", "1ms", "-exit=1")))
	n.Run("rollout", "hold", "shop", "--host", "globex.shop.example")
	n.Run("deploy", n.Folder(release(t, "shop", "2", "1ms")))
	return c
}
