package e2e

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func TestStopRefusesWakesUntilStartAndRestartReplacesTheProcess(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	n.Run("host", "stop", ada)
	hasNoProcess(t, n, ada)
	n.Get(ada, "/").Refused(t, "stopped")
	n.Refuses("stopped", "host", "wake", ada)

	n.Run("host", "start", ada)
	before := n.Info(ada).Life
	stopLoad := load(t, n, ada)
	n.Run("host", "restart", ada)
	if n.Info(ada).Life == before {
		t.Fatal("the same process answers after a restart")
	}
	hasEachRowOnce(t, n, ada, stopLoad())
}

func TestARecreatedHostIsEmptyAndSafeFromALateDelete(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	addRow(t, n, ada, "old")
	old := n.Host(ada).Incarnation
	if n.Try("host", "delete", ada).Code == 0 {
		t.Fatal("a delete without --yes or a terminal succeeded")
	}
	hasRows(t, n, ada, "old")

	n.Run("host", "delete", ada, "--yes")
	hasNoProcess(t, n, ada)
	n.Get(ada, "/").Is(t, http.StatusNotFound)
	n.Refuses("not-found", "host", "show", ada)

	n.Run("host", "create", ada, "--app", "app")
	addRow(t, n, ada, "new")
	n.Try("host", "delete", ada, "--yes", "--incarnation", old).Exits(t, 1)
	hasRows(t, n, ada, "new")
}

func TestARepeatedCreateWithOneIdempotencyKeyMakesOneHost(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	create := func(key string) rig.Reply {
		req := n.APIRequest(http.MethodPost, "/v1/hosts", `{"name": "`+bob+`", "app": "app"}`)
		req.Header.Set("Idempotency-Key", key)
		return n.Do(req)
	}
	first := rig.Decode[wire.Host](t, create("one").Is(t, http.StatusCreated).Body)
	again := rig.Decode[wire.Host](t, create("one").Is(t, http.StatusCreated).Body)
	rig.Equal(t, "the incarnation", again.Incarnation, first.Incarnation)
	create("two").Is(t, http.StatusConflict)
	n.Call(http.MethodPost, "/v1/hosts/"+bob+"/wake", "").Is(t, http.StatusOK)
	rig.Equal(t, "processes", len(n.Processes(bob)), 1)
}

func TestFollowingALogShowsALaterWake(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	sleep(t, n, ada)
	cmd := exec.Command(rig.Torpor(t), "logs", ada, "-f")
	cmd.Env = n.ClientEnv()
	follower := rig.Spawn(t, cmd)
	shown := func() int { return strings.Count(follower.Stdout.String(), "listening by tcp") }
	rig.Await(t, "the first wake's line", func() bool { return shown() == 1 })
	isAsleep(t, n, ada)
	n.Info(ada)
	rig.Await(t, "the second wake's line", func() bool { return shown() == 2 })
}
