package fleet

import (
	"net/http"
	"path/filepath"
	"testing"

	"torpor/internal/verify/rig"
)

func TestADeletedHostIsRestoredAndExportedFromAnyNodeWithinItsAccount(t *testing.T) {
	c, c1 := found(t, "control,edge")
	c.Join("w1", "worker")
	deploy(c1)
	c1.Run("account", "create", "acme")
	stranger := newToken(c1, "--role", "admin", "--account", "acme")
	owner := newToken(c1, "--role", "admin", "--account", "default")
	live := func(row string) string {
		id := create(c1, ada).Incarnation
		addRow(t, c1, ada, row)
		return id
	}

	first := live("first")
	c1.Run("host", "delete", ada, "--yes")
	rig.Contains(t, c1.Run("host", "points", ada), "create")
	rig.Contains(t, c1.Refuses("not-found", "host", "restore", ada, "--at", "0s ago"), "--as NEW")
	for _, call := range []string{"GET /v1/hosts/" + ada + "/points", "GET /v1/hosts/" + ada + "/export?incarnation=" + first} {
		callWith(owner, c1, call).Is(t, http.StatusOK)
		callWith(stranger, c1, call).Is(t, http.StatusNotFound)
	}
	callWith(stranger, c1, "POST /v1/hosts/"+ada+`/restore {"as": "mine.localhost"}`).Is(t, http.StatusNotFound)

	second := live("second")
	c1.Run("host", "restore", ada, "--incarnation", "deleted", "--as", bob)
	hasRows(t, c1, bob, "first")
	c1.Run("host", "delete", ada, "--yes")
	rig.Contains(t, c1.Refuses("conflict", "host", "points", ada), first, second)
	archive := filepath.Join(rig.Dir(t), "second.tar")
	c1.Run("host", "export", ada, "--incarnation", second, "--out", archive)
	create(c1, cyd, "--import", archive)
	hasRows(t, c1, cyd, "second")

	purged := live("third")
	c1.Run("host", "delete", ada, "--purge", "--yes")
	c1.Refuses("not-found", "host", "export", ada, "--incarnation", purged, "--out", archive)
	c1.Run("host", "restore", ada, "--incarnation", first, "--as", ada)
	hasRows(t, c1, ada, "first")
}

func TestANewAccountDoesNotReachTheDeletedHostsOfAnEarlierOneWithItsName(t *testing.T) {
	_, c1 := found(t, "control,worker,edge")
	c1.Run("account", "create", "acme")
	c1.Deploy(rig.App{Name: "acme/shop"}, ada)
	addRow(t, c1, ada, "private")
	c1.Run("host", "delete", ada, "--yes")
	export := "GET /v1/hosts/" + ada + "/export"
	callWith(newToken(c1, "--role", "admin", "--account", "acme"), c1, export).Is(t, http.StatusOK)

	c1.Call(http.MethodDelete, "/v1/apps/acme%2Fshop", "").Is(t, http.StatusNoContent)
	c1.Call(http.MethodDelete, "/v1/accounts/acme", "").Is(t, http.StatusNoContent)
	c1.Run("account", "create", "acme")
	callWith(newToken(c1, "--role", "admin", "--account", "acme"), c1, export).Is(t, http.StatusNotFound)
	c1.Run("host", "points", ada)
}
