package fleet

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

func TestHostsArePlacedByRegionAndLoadAndBuildsFollow(t *testing.T) {
	c, c1 := found(t, everyRole)
	deploy(c1)
	create(c1, ada)
	create(c1, bob)
	far := newStore(t)
	c1.Run("region", "add", "far", "--store", far)
	c1.Refuses("unavailable", "host", "create", cyd, "--app", "app", "--region", "far")
	c1.Refuses("not-found", "host", "create", cyd, "--app", "app", "--region", "nowhere")
	f1 := c.Join("f1", "worker", "--region", "far")
	c.Join("w1", "worker")

	rig.Equal(t, "the node with the least load", create(f1, "third.localhost").Node, "w1")
	rig.Equal(t, "the node with the least load", create(f1, "fourth.localhost").Node, "w1")
	c1.Refuses("not-found", "host", "create", cyd, "--app", "app", "--region", "far", "--node", "w1")
	host := create(c1, cyd, "--region", "far")
	rig.Equal(t, "the place", host.Region+" "+host.Node, "far f1")
	rig.Await(t, "the build to come before any wake", func() bool { return exists(f1.Data, "builds", host.Build) })
	addRow(t, c1, cyd, "far away")
	rig.Equal(t, "data in its region's store", exists(storeDir(far), "hosts", host.Incarnation), true)
	rig.Equal(t, "data in the other store", exists(storeDir(c.Store), "hosts", host.Incarnation), false)

	f1.Run("deploy", c1.Folder(rig.App{Args: []string{"-version", "2"}}))
	for _, host := range []string{ada, cyd} {
		rig.Equal(t, "the version of "+host, c1.Info(host).Version, "2")
	}
	hasRows(t, c1, cyd, "far away")
}

func TestTheDefaultStoreMigratesToS3UnderWritesAndLosesNothing(t *testing.T) {
	t.Parallel()
	s3 := storetest.S3(t)
	c := rig.Found(t, rig.Options{Flags: []string{"--store", ""}, Env: s3.Env()}, "c1", everyRole)
	c1, w1 := c.Nodes[0], c.Join("w1", "worker,edge")
	deploy(c1)
	create(c1, ada, "--node", "c1")
	create(c1, bob, "--node", "w1")
	create(c1, cyd)
	addRow(t, c1, cyd, "only in the store")
	c1.Run("host", "evict", cyd)
	writers := []*writer{write(t, ada, c1, w1), write(t, bob, c1, w1)}
	region := func() wire.Region { return rig.JSON[[]wire.Region](w1, "region", "list")[0] }
	old := region().Store

	occupied := rig.Dir(t)
	rig.Must(t, os.WriteFile(filepath.Join(occupied, "precious"), nil, 0o600))
	rig.Contains(t, w1.Refuses("store-unavailable", "region", "migrate", "default", "--store", "file://"+occupied), "keeps its store", "other files")
	rig.Equal(t, "the wrong target's file", exists(occupied, "precious"), true)
	w1.Refuses("conflict", "region", "migrate", "default", "--store", old+"/inner")

	// The cancelled try leaves objects behind, which the next must not trust.
	resume := c1.Failpoint("migration-copying", "default")
	cancelled := rig.Background(func() rig.Result { return w1.Try("region", "migrate", "default", "--store", s3.URL()) })
	c1.AwaitFailpoint("migration-copying", "default")
	writers[0].goesOn()
	w1.Run("region", "migrate", "default", "--cancel")
	rig.Contains(t, cancelled().Exits(t, 1).Stderr, "cancelled")
	rig.Equal(t, "the store after a cancel", region().Store, old)
	resume()
	writers[0].goesOn()

	w1.Run("region", "migrate", "default", "--store", s3.URL())
	rig.Equal(t, "the store", region().Store, s3.URL())
	rows := map[string][]string{cyd: {"only in the store"}}
	for _, w := range writers {
		rows[w.host] = w.stop()
	}
	hasAll := func(edge *rig.Node) {
		t.Helper()
		for host, want := range rows {
			edge.Run("host", "evict", host)
			hasRows(t, edge, host, want...)
		}
	}
	w1.Shutdown()
	c1.Shutdown()
	rig.Must(t, rig.RemoveAll(storeDir(old)))
	c1.Restart()
	w1.Restart()
	hasAll(w1)

	w1.Shutdown()
	c1.Shutdown()
	c1.Recover().Exits(t, 0)
	c1.Restart()
	hasAll(c1)
}

func TestANodeRestartsWithTheStoreFlagThatItHadBeforeAMigration(t *testing.T) {
	c, c1 := found(t, everyRole)
	c1.Deploy(rig.App{}, ada)
	addRow(t, c1, ada, "before")
	c1.Run("region", "migrate", "default", "--store", newStore(t))
	addRow(t, c1, ada, "after")
	c1.Shutdown()
	c1.Restart()
	c1.Call(http.MethodPost, "/v1/hosts/"+ada+"/evict", "").Is(t, http.StatusOK)
	hasRows(t, c1, ada, "before", "after")

	c1.Shutdown()
	heir := c.Prepare("heir", everyRole)
	heir.Recover("--name", "heir", "--store", c.Store, "--key", keyOf(t, c1)).Exits(t, 0)
	heir.Restart()
	hasRows(t, heir, ada, "before", "after")
}
