//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestFiveHundredHostsWakeAtOnceAndStayLight(t *testing.T) {
	const hosts, target = 500, megabyte
	miss := misses(t)
	n := startWeighed(t)
	n.Deploy(tinyApp(t), tenant(hosts))
	rig.Must(t, putToSleep(n.Node, tenant(hosts)))
	createTenants(t, n.Node, "", 0, hosts)
	asleep, kernel := n.weigh(), kernelMemory()

	// The first time, each host also makes its database and uploads it.
	for _, title := range []string{"that have never run", "that have their data on disk"} {
		replies := make([]rig.Reply, hosts)
		took := share(t, hosts, 0, hosts, func(i int) error {
			replies[i] = n.Get(tenant(i), "/")
			return nil
		})
		failed := slices.DeleteFunc(replies, func(r rig.Reply) bool { return expect(r, http.StatusOK) == nil && r.Body == "hello" })
		if len(failed) > 0 {
			miss("%d first requests to hosts %s failed, such as with: %v", len(failed), title, failed[0])
		}
		for i := range hosts {
			rig.Equal(t, "the state of "+tenant(i), n.Host(tenant(i)).State == "awake" || len(failed) > 0, true)
		}
		awake := n.weigh()
		const span = 3 * time.Second
		before := n.cpu()
		time.Sleep(span)
		idle := 100 * (n.cpu() - before).Seconds() / span.Seconds()

		printFootprintHeader(fmt.Sprintf("%d first requests at once, to hosts %s: %d failed, and the last ended after %.1f s", hosts, title, len(failed), took.Seconds()))
		asleep.print("all asleep")
		awake.print("all awake")
		inDaemon, inHelpers := awake.each(asleep, hosts).resident(), helpersOf(t, n.Node).memory/hosts
		fmt.Printf("Each host also has %.0f KB in helper processes, and %.0f KB in the kernel, its app's share included\n",
			inHelpers/kilobyte, (kernelMemory()-kernel)/hosts/kilobyte)
		if inDaemon+inHelpers > target {
			miss("an awake host takes %.0f KB in the daemon and its helpers; the target is %.0f", (inDaemon+inHelpers)/kilobyte, target/kilobyte)
		}
		fmt.Printf("With no requests, the daemon uses %.1f%% of a core\n", idle)
		share(t, 16, 0, hosts, func(i int) error { return putToSleep(n.Node, tenant(i)) })
	}
	printFootprintHeader("Asleep again")
	after := n.weigh()
	after.print("all asleep")
	after.each(asleep, hosts)
}
