//go:build guest

package inside

import (
	"strings"
	"testing"

	"torpor/internal/machine/process"
	"torpor/internal/verify/rig"
)

func TestTheNodeLacksNothingAndEachHostHasItsOwnSandbox(t *testing.T) {
	awaitNode(t)
	hasEveryCapability(t)
	ada, bob := plainHost(t, "ada"), plainHost(t, "bob")
	for _, question := range []string{"readlink /proc/self/ns/net", "readlink /proc/self/ns/pid", "readlink /proc/self/ns/mnt", "id -u"} {
		answers := map[string]bool{ada.shell(t, question): true, bob.shell(t, question): true, run(t, "sh", "-c", question): true}
		rig.Equal(t, "different answers to "+question, len(answers), 3)
	}
	ada.shell(t, "whoami && touch /tmp/mine /var/tmp/mine /dev/shm/mine")
	rig.Equal(t, "what a neighbour finds", bob.shell(t, "find /tmp /var/tmp /dev/shm -name mine"), "")
	ada.shell(t, "! touch ./mine && ! cat "+data+"/cluster.key && ! cat /etc/torpor/torpor.env")

	daemon := unit(t, "MainPID")
	rig.Equal(t, "the daemon's oom_score_adj", read(t, "/proc", daemon, "oom_score_adj"), "-900")
	rig.Equal(t, "a host's oom_score_adj", ada.shell(t, "cat /proc/self/oom_score_adj"), "500")
}

// A node says that it cannot run images only when it is given one.
func TestTheKernelCanMountImages(t *testing.T) {
	runtime, err := process.Open(process.Options{Dir: t.TempDir(), NodeID: "images", NoCgroups: true})
	rig.Must(t, err)
	defer func() { rig.Must(t, runtime.Close()) }()
	rig.Equal(t, "why images cannot run", runtime.Capabilities().NoImages, "")
}

// hasEveryCapability checks a daemon that has just started.
func hasEveryCapability(t *testing.T) {
	t.Helper()
	log := nodeLog(t)
	rig.Contains(t, log, `"level":"INFO"`)
	for line := range strings.Lines(log) {
		for _, word := range []string{"cgroup", "namespace", "sandbox", "image", "Hosts ", "for hosts", "switch to uid"} {
			if strings.Contains(line, word) && !strings.Contains(line, `"level":"INFO"`) {
				t.Errorf("the node warns: %s", line)
			}
		}
	}
	leaf := cgroupOf(t, unit(t, "MainPID"))
	rig.Equal(t, "the daemon's cpu.weight", leaf.read(t, "cpu.weight"), "400")
	hosts := cgroup(strings.TrimSuffix(string(leaf), ".daemon"))
	rig.Equal(t, "the hosts' controllers", hosts.read(t, "cgroup.subtree_control"), "cpu memory pids")
	t.Logf("all hosts together get %d MiB and %d processes", number(t, hosts.read(t, "memory.max"))/mib, number(t, hosts.read(t, "pids.max")))
}
