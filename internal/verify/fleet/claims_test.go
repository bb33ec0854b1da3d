package fleet

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// Each step has a host of its own, so that one death interrupts them all.
func TestKillingTheLeaderAtEachStepOfCreateDeleteAndPurgeConverges(t *testing.T) {
	c := trio(t, "control")
	controls := slices.Clone(c.Nodes)
	w1 := c.Join("w1", "worker,edge")
	deploy(w1)
	deletion := []string{"delete-begun", "delete-stopped", "delete-buried", "duty-discard", "done-discard"}
	type step struct {
		kind, point, host, incarnation string
		result                         func() rig.Result
	}
	var steps []step
	var releases []func()
	for kind, points := range map[string][]string{
		"create": {"create-intended", "create-recorded"}, "delete": deletion, "purge": append(deletion, "duty-erase", "done-erase"),
	} {
		for _, point := range points {
			s := step{kind: kind, point: point, host: point + "." + kind + ".localhost"}
			if kind != "create" {
				s.incarnation = create(w1, s.host).Incarnation
				addRow(t, w1, s.host, "old")
			}
			for _, n := range controls {
				releases = append(releases, n.Failpoint(point, s.host))
			}
			steps = append(steps, s)
		}
	}
	for i, s := range steps {
		args := map[string][]string{
			"create": {"host", "create", s.host, "--app", "app"},
			"delete": {"host", "delete", s.host, "--yes", "--detach"},
			"purge":  {"host", "delete", s.host, "--yes", "--detach", "--purge"},
		}[s.kind]
		steps[i].result = rig.Background(func() rig.Result { return w1.Try(args...) })
		if s.kind != "create" {
			steps[i].result().Exits(t, 0)
			w1.Refuses("taken", "host", "create", s.host, "--app", "app")
		}
	}
	var leader *rig.Node
	rig.Await(t, "the leader to reach every step", func() bool {
		leader = c.Leader(w1)
		return !slices.ContainsFunc(steps, func(s step) bool { return !leader.Reached(s.point, s.host) })
	})

	leader.Kill()
	for _, release := range releases {
		release()
	}
	for _, s := range steps {
		s.result().Exits(t, 0)
		if s.kind != "create" {
			awaitFree(t, w1, s.host)
			rig.Equal(t, "processes of "+s.host, len(w1.Processes(s.host)), 0)
			rig.Equal(t, "a local folder of "+s.host, exists(w1.Data, "hosts", s.incarnation), false)
			rig.Equal(t, "stored data of "+s.host, isStored(t, c, s.incarnation), s.kind == "delete")
			create(w1, s.host)
		}
		hasRows(t, w1, s.host)
	}
}

func awaitFree(t *testing.T, via *rig.Node, host string) {
	t.Helper()
	rig.Await(t, host+" to be free", func() bool { return via.Call(http.MethodGet, "/v1/hosts/"+host, "").Status == http.StatusNotFound })
}

func isStored(t *testing.T, c *rig.Cluster, incarnation string) bool {
	t.Helper()
	dir := filepath.Join(storeDir(c.Store), "hosts", incarnation)
	return exists(dir) && len(filesWith(t, dir, "")) > 0
}

func TestOneOfFiftyRacingCreatesWinsAndALaterLifeIsSafeFromTheEarlier(t *testing.T) {
	c, c1 := found(t, everyRole)
	w1, e1 := c.Join("w1", "worker"), c.Join("e1", "edge")
	deploy(c1)
	var racers []func() rig.Reply
	for i := range 50 {
		racers = append(racers, rig.Background(func() rig.Reply { return postHost(c.Nodes[i%len(c.Nodes)], ada) }))
	}
	var winners []wire.Host
	for _, racer := range racers {
		if reply := racer(); reply.Status == http.StatusCreated {
			winners = append(winners, rig.Decode[wire.Host](t, reply.Body))
		} else {
			reply.Is(t, http.StatusConflict)
		}
	}
	rig.Equal(t, "the number of winners", len(winners), 1)
	old := winners[0]
	rig.Equal(t, "the incarnation", e1.Host(ada).Incarnation, old.Incarnation)
	addRow(t, e1, ada, "old")

	w1.Run("host", "delete", ada, "--yes")
	e1.Get(ada, "/").Is(t, http.StatusNotFound)
	create(e1, ada, "--node", old.Node)
	addRow(t, c1, ada, "new")
	life := e1.Info(ada).Life
	w1.Refuses("stale", "host", "delete", ada, "--yes", "--incarnation", old.Incarnation)
	e1.Call(http.MethodDelete, "/v1/hosts/"+ada+"?purge&incarnation="+old.Incarnation, "").Is(t, http.StatusConflict)
	rig.Equal(t, "the process", e1.Info(ada).Life, life)
	e1.Run("host", "evict", ada)
	hasRows(t, e1, ada, "new")
}

func TestACreateThatCannotWriteItsRecordFailsAndFreesTheName(t *testing.T) {
	c, c1 := found(t, everyRole)
	deploy(c1)
	create(c1, bob)
	// A file where the records' folder belongs fails those writes alone.
	records := filepath.Join(storeDir(c.Store), "records")
	rig.Must(t, os.Rename(records, records+".away"))
	rig.Must(t, os.WriteFile(records, nil, 0o600))
	c1.Failpoint("create-stuck", ada)
	rig.Contains(t, c1.Refuses("store-unavailable", "host", "create", ada, "--app", "app"), "was not created")

	rig.Must(t, os.Remove(records))
	rig.Must(t, os.Rename(records+".away", records))
	awaitFree(t, c1, ada)
	create(c1, ada)
	hasRows(t, c1, ada)
}
