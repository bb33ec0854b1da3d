package fleet

import (
	"net/http"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestAnAliasReachesItsHostThroughAnyEdgeAndOutlivesTheCluster(t *testing.T) {
	const alias = "xn--bcher-kva.localhost"
	c, c1 := found(t, "control,worker")
	e1 := c.Join("e1", "edge")
	c1.Deploy(rig.App{}, ada, bob)
	e1.Get(alias, "/").Is(t, http.StatusNotFound)
	rig.Contains(t, e1.Run("host", "alias", "add", ada, "Bücher.localhost."), alias)
	addRow(t, e1, alias, "one")
	hasRows(t, e1, ada, "one")

	c1.Run("host", "sleep", ada)
	rig.Equal(t, "the host that its alias wakes", rig.JSON[wire.Host](e1, "host", "wake", alias).State, "awake")
	rig.Equal(t, "the host that its alias shows", e1.Host(alias).Name, ada)
	for text, want := range map[string]string{"BCHER": ada, "bücher.localhost": ada, "bo": bob, ".localhost": ada + " " + bob, "none": ""} {
		var names []string
		for _, host := range rig.JSON[[]wire.Host](e1, "host", "list", "--search", text) {
			names = append(names, host.Name)
		}
		rig.Equal(t, "the search for "+text, strings.Join(names, " "), want)
	}

	rig.Contains(t, c1.Refuses("not-found", "host", "delete", alias, "--yes"), "is an alias", ada)
	rig.Contains(t, c1.Refuses("taken", "host", "create", alias, "--app", "app"), "is an alias")
	c1.Refuses("taken", "host", "alias", "add", bob, alias)
	c1.Refuses("taken", "host", "alias", "add", bob, ada)
	c1.Refuses("not-found", "host", "alias", "remove", bob, alias)
	c1.Refuses("invalid", "host", "alias", "add", bob, "no name")

	c1.Run("host", "alias", "remove", ada, alias)
	c1.Run("host", "alias", "add", bob, alias)
	e1.Host(bob)
	addRow(t, e1, alias, "two")
	hasRows(t, e1, bob, "two")

	key := keyOf(t, c1)
	c1.Kill()
	heir := c.Prepare("heir", everyRole)
	heir.Recover("--name", "heir", "--store", c.Store, "--key", key).Exits(t, 0)
	heir.Restart()
	hasRows(t, heir, alias, "two")
	heir.Run("host", "delete", bob, "--yes")
	heir.Get(alias, "/").Is(t, http.StatusNotFound)
}
