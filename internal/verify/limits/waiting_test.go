package limits

import (
	"fmt"
	"net/http"
	"testing"

	"torpor/internal/verify/rig"
)

// stall leaves the hosts asleep, and unable to finish their next start until release.
func stall(n *rig.Node, hosts ...string) (release func()) {
	var releases []func()
	for _, host := range hosts {
		n.Info(host)
		n.Run("host", "sleep", host)
		releases = append(releases, n.SetSwitch(host, "hold-start"))
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

func TestRequestsPastAWaitingLimitAreRefusedWhileTheRestStillWait(t *testing.T) {
	const room, clients = 20, 800
	t.Parallel()
	for flag, c := range map[string]struct {
		reason string
		hosts  []string
	}{
		"--max-waiting-per-host": {"too-many-waiting", []string{ada}},
		"--max-waiting":          {"node-too-many-waiting", []string{ada, bob}},
	} {
		t.Run(flag, func(t *testing.T) {
			n := start(t, flag, fmt.Sprint(room))
			n.Deploy(rig.App{}, ada, bob)
			release := stall(n, c.hosts...)
			replies := crowd(clients, func(i int) rig.Reply { return n.Get(c.hosts[i%len(c.hosts)], "/ping") })
			for range clients - room {
				rig.Contains(t, (<-replies).Refused(t, c.reason).Body, flag+")")
			}
			release()
			for range room {
				(<-replies).Is(t, http.StatusOK)
			}
		})
	}
}

func TestHeldRequestsAreRefusedWithTheirEndlessBodiesUnread(t *testing.T) {
	const clients = 4
	n := start(t, "--max-hold", "3s")
	n.Deploy(rig.App{}, ada)
	n.Run("host", "sleep", ada)
	n.SetSwitch(ada, "hold-start")
	replies := crowd(clients, func(int) rig.Reply { return send(n.Edge, chunked("POST /rows", ada, "", endless("", "a"))) })
	for range clients {
		rig.Contains(t, (<-replies).Refused(t, "hold-timeout").Body, "--max-hold")
	}
}

// noneWakes asks for many new hosts at once, and expects each to be refused in the flag's name.
func noneWakes(t *testing.T, n *rig.Node, flag string) {
	t.Helper()
	const hosts = 40
	name := func(i int) string { return fmt.Sprintf("h%d.localhost", i) }
	for i := range hosts {
		n.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": "app"}`, name(i))).Is(t, http.StatusCreated)
	}
	replies := crowd(hosts, func(i int) rig.Reply {
		// On a busy machine the hold may run out first, and then it is the limit that is named.
		reply := n.Get(name(i), "/")
		for try := 0; try < 5 && reply.Header.Get("Torpor-Reason") == "hold-timeout"; try++ {
			reply = n.Get(name(i), "/")
		}
		return reply
	})
	for range hosts {
		rig.Contains(t, (<-replies).Refused(t, "too-many-awake").Body, flag)
	}
	for i := range hosts {
		rig.Equal(t, "starts of "+name(i), n.Count(name(i), "start"), 0)
	}
}

func TestWakesPastTheLimitStartNothing(t *testing.T) {
	n := start(t, "--max-wakes", "1", "--max-hold", "5s")
	n.Deploy(rig.App{Config: []string{`start_timeout = "10m"`}}, ada, bob)
	n.Run("host", "sleep", ada)
	release := n.SetSwitch(ada, "hold-start")
	n.Run("host", "wake", ada, "--detach")
	rig.Await(t, "the one wake to begin", func() bool { return n.Count(ada, "start") == 2 })
	noneWakes(t, n, "--max-wakes")
	rig.Contains(t, n.Try("host", "wake", bob).Exits(t, 1).Text(), "still at --max-wakes")
	release()
	rig.Await(t, "the next wake", func() bool { return n.Get(bob, "/").Status == http.StatusOK })
}

func TestHostsPastTheAwakeLimitStartNothing(t *testing.T) {
	n := start(t, "--max-awake", "1", "--max-hold", "5s")
	n.Run("deploy", n.Folder(rig.App{}))
	n.Deploy(rig.App{Name: "steady", Config: []string{`idle = "never"`}}, ada)
	noneWakes(t, n, "--max-awake")
	n.Get(ada, "/").Is(t, http.StatusOK)
}
