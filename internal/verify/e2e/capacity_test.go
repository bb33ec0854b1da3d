package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

const (
	cyd = "cyd.localhost"
	dee = "dee.localhost"
)

// inParallel does work for each number below count, from several clients, in the background.
func inParallel(count, clients int, work func(i int)) (done func() bool, wait func()) {
	var next, ended atomic.Int64
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			defer ended.Add(1)
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	return func() bool { return int(ended.Load()) == clients }, group.Wait
}

func TestTrafficAcrossTenTimesTheHostsThatFitFailsNoRequestAndLosesNoWrite(t *testing.T) {
	// There are more clients than slots, so that wakes queue.
	const hosts, slots, clients, behind = 200, 20, 24, 22
	n := start(t, "--max-awake", fmt.Sprint(slots))
	name := func(i int) string { return fmt.Sprintf("h%d.localhost", i%hosts) }
	crowd := rand.Text()
	n.Deploy(rig.App{Env: []string{fmt.Sprintf("CROWD = %q", crowd)}}, name(0))
	succeeds := func(what string, reply rig.Reply, status int) string {
		if reply.Err != nil || reply.Status != status {
			t.Errorf("%s got %v", what, reply)
		}
		return reply.Body
	}
	most := 0
	run := func(count int, work func(i int)) {
		done, wait := inParallel(count, clients, func(i int) {
			if !t.Failed() {
				work(i)
			}
		})
		defer wait()
		// One look takes time. Only the processes that two in a row have seen surely ran at once.
		for before := []int(nil); !done(); time.Sleep(40 * time.Millisecond) {
			now := rig.WithEnv(t, "CROWD="+crowd)
			most = max(most, len(slices.DeleteFunc(before, func(pid int) bool { return !slices.Contains(now, pid) })))
			before = now
		}
	}

	run(hosts-1, func(i int) {
		succeeds("a create", n.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": "app"}`, name(i+1))), http.StatusCreated)
	})
	run(hosts, func(i int) {
		// The second write goes to a host that is about to be displaced, or has just been.
		succeeds("a write", n.Post(name(i+behind), "/rows", "a"+name(i+behind)), http.StatusOK)
		succeeds("a write", n.Post(name(i), "/rows", "b"+name(i)), http.StatusOK)
	})
	run(hosts, func(i int) {
		rows := strings.Fields(succeeds("a read", n.Get(name(i), "/rows"), http.StatusOK))
		slices.Sort(rows)
		if !slices.Equal(rows, []string{"a" + name(i), "b" + name(i)}) {
			t.Errorf("%s has the rows %q", name(i), rows)
		}
	})
	if most == 0 || most > slots {
		t.Errorf("%d apps ran at once, with room for %d", most, slots)
	}
	if displaced := n.Metric("torpor_hosts_displaced_total"); displaced < hosts-slots {
		t.Errorf("only %v hosts were displaced", displaced)
	}
}

func areAwake(t *testing.T, n *rig.Node, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		rig.Equal(t, "the state of "+host, n.Host(host).State, "awake")
	}
}

func TestTheLeastRecentlyUsedHostMakesRoom(t *testing.T) {
	n := start(t, "--max-awake", "3")
	n.Deploy(rig.App{}, ada, bob, cyd, dee)
	for _, host := range []string{bob, cyd, ada, dee} {
		n.Info(host)
	}
	isAsleep(t, n, bob)
	areAwake(t, n, ada, cyd, dee)
	awaitLog(t, n, bob, "to make room")

	n.Info(bob)
	isAsleep(t, n, cyd)
	areAwake(t, n, ada, bob, dee)
}

func TestTheLeastRecentlyUsedHostMakesRoomInMemory(t *testing.T) {
	// Two fit and three do not, whatever the app needs beside its ballast.
	const ballast = 40 << 20
	n := start(t, "--max-memory", "115MiB")
	n.Deploy(rig.App{Config: []string{fmt.Sprintf(`sidecar = ["sh", "-c", "(head -c %d /dev/zero; exec sleep 600) | tail"]`, ballast)}}, ada, bob, cyd)
	n.Info(bob)
	rig.Await(t, "both hosts to be measured", func() bool { return n.Metric("torpor_hosts_memory_bytes") > 2*ballast })
	n.Info(ada)
	n.Info(cyd)
	n.AwaitState(bob, "asleep")
	hasNoProcess(t, n, bob)
	areAwake(t, n, ada, cyd)
}

// occupied fills a node's three slots: ada is busy, bob has a request in flight, and cyd is always on. dee sleeps.
func occupied(t *testing.T, flags ...string) (n *rig.Node, endRequest func()) {
	t.Helper()
	n = start(t, append(flags, "--max-awake", "3")...)
	n.Deploy(rig.App{}, ada, bob, dee)
	n.Deploy(rig.App{Name: "steady", Config: []string{`idle = "never"`}}, cyd)
	n.Post(ada, "/busy", "").Is(t, http.StatusOK)
	n.Info(bob)
	release := n.SetSwitch(bob, "hold-reply")
	held := getLater(n, bob, "/held")
	awaitEvent(t, n, bob, "held", 1)
	return n, func() {
		release()
		held().Is(t, http.StatusOK)
	}
}

func TestAWakeWaitsForHostsInUseAndIsThenRefusedByName(t *testing.T) {
	n, endRequest := occupied(t, "--max-hold", "5s")
	refused := getLater(n, dee, "/")
	n.AwaitHost(dee, "waiting for room", func(h wire.Host) bool { return h.Reason == "waiting-for-room" })
	rig.Contains(t, n.Run("host", "show", dee), "waiting-for-room")
	rig.Contains(t, refused().Refused(t, "too-many-awake").Body, "--max-awake")
	rig.Equal(t, "the refused host has a failure", n.Host(dee).LastFailure != nil, false)
	areAwake(t, n, ada, bob, cyd)

	endRequest()
	awaitServing(t, n, dee)
	isAsleep(t, n, bob)
	for _, host := range []string{ada, cyd} {
		rig.Equal(t, "starts of "+host, n.Count(host, "start"), 1)
	}
	areAwake(t, n, ada, cyd)
}

func TestAnOperationWaitsForCapacityAndThenRuns(t *testing.T) {
	// The short hold sends back a start that began before the leader heard that the node is full.
	n, endRequest := occupied(t, "--max-hold", "5s")
	n.Run("host", "stop", dee)
	started := runLater(n, "host", "start", dee)
	var blocker wire.Blocker
	rig.Await(t, "the start to be blocked", func() bool {
		for _, op := range rig.JSON[[]wire.Operation](n, "op", "list") {
			if op.Host == dee && op.Blocker != nil {
				blocker = *op.Blocker
			}
		}
		return blocker.Code == "capacity"
	})
	rig.Contains(t, blocker.Message, "--max-awake")
	rig.Equal(t, "the blocker clears by itself", blocker.Clears, true)
	hasNoProcess(t, n, dee)

	n.Post(ada, "/unbusy", "").Is(t, http.StatusOK)
	started().Exits(t, 0)
	areAwake(t, n, bob, cyd, dee)
	isAsleep(t, n, ada)
	endRequest()
}
