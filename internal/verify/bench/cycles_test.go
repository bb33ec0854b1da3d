//go:build bench

package bench

import (
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

var cycles = flag.Int("cycles", 10_000, "how many times hosts wake and sleep")

func TestWakeAndSleepCyclesLeaveNothingBehind(t *testing.T) {
	const hosts, stages = 4, 5
	miss := misses(t)
	n := startWeighed(t)
	// A sleep through the API would add to the audit trail, which grows up to a limit of its own.
	app := tinyApp(t)
	app.Config = []string{`idle = "2ms"`}
	n.Deploy(app, tenant(0))
	rig.Must(t, putToSleep(n.Node, tenant(0)))
	createTenants(t, n.Node, "", 1, hosts)

	type reading struct {
		footprint
		diskUse
		helpers
		cgroups int
	}
	var readings []reading
	for range stages {
		share(t, hosts, 0, hosts, func(i int) (err error) {
			for done := 0; done < *cycles/stages/hosts && err == nil; done++ {
				err = idleCycle(n.Node, tenant(i))
			}
			return err
		})
		readings = append(readings, reading{n.weigh(), diskUsage(t, n.Data), helpersOf(t, n.Node), len(n.Cgroups())})
	}

	printFootprintHeader(fmt.Sprintf("Wake and sleep cycles, over %d hosts", hosts))
	name := func(stage int) string { return fmt.Sprintf("after %d", (stage+1)**cycles/stages) }
	for stage, r := range readings {
		r.print(name(stage))
	}
	fmt.Printf("\n%-32s %10s %10s %10s %10s %10s %10s %10s %10s\n", "", "helpers", "mounts", "cgroups", "files", "host logs", "timelines", "usage", "other disk")
	for stage, r := range readings {
		fmt.Printf("%-32s %10d %10d %10d %10d %7.0f KB %7.0f KB %7.0f KB %7.0f KB\n", name(stage), r.processes, r.mounts, r.cgroups, r.files,
			r.logs/kilobyte, r.timelines/kilobyte, r.usage/kilobyte, r.others/kilobyte)
	}

	// Over 8,000 cycles, these allow 64 bytes of heap and 8 of disk each. Resident memory swings with the collector.
	const heapSlack, residentSlack, diskSlack, transient = 512 * kilobyte, 8 * megabyte, 64 * kilobyte, 2
	// A timeline is trimmed to 500 events at each 128 KiB. Untrimmed, a host's would have 750 KB here.
	const timelineLimit = 256 * kilobyte
	first, last := readings[0], readings[stages-1]
	for what, grown := range map[string]bool{
		"the live heap":        last.heap > first.heap+heapSlack,
		"resident memory":      last.resident() > first.resident()+residentSlack,
		"the goroutines":       last.goroutines > first.goroutines+transient,
		"the descriptors":      last.descriptors > first.descriptors+transient,
		"the namespaces":       last.processes > first.processes,
		"the mounts":           last.mounts > first.mounts,
		"the cgroups":          last.cgroups > first.cgroups,
		"the files":            last.files > first.files,
		"the timelines":        last.timelines > hosts*timelineLimit,
		"the rest of the disk": last.usage+last.others > first.usage+first.others+diskSlack,
	} {
		if grown {
			miss("%s did not stay flat", what)
		}
	}
}

// idleCycle wakes a host, and waits until it has fallen asleep by itself.
func idleCycle(n *rig.Node, host string) error {
	if err := expect(n.Get(host, "/"), http.StatusOK); err != nil {
		return fmt.Errorf("%w\n%s", err, n.Try("logs", host, "--tail", "20").Text())
	}
	for deadline := time.Now().Add(rig.Timeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if strings.Contains(n.Call(http.MethodGet, "/v1/hosts/"+host, "").Body, `"state":"asleep"`) {
			return nil
		}
	}
	return fmt.Errorf("%s did not fall asleep", host)
}

// diskUse sets apart the hosts' logs and timelines, which grow up to limits of their own,
// and the usage, whose number of files rises and falls with the time since its last fold.
type diskUse struct {
	files                          int
	logs, timelines, usage, others float64
}

func diskUsage(t *testing.T, root string) (u diskUse) {
	rig.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		size := float64(info.Size())
		switch {
		case strings.TrimSuffix(entry.Name(), ".1") == "log":
			u.logs += size
		case entry.Name() == "timeline" || strings.HasPrefix(path, filepath.Join(root, "store", "timelines")):
			u.timelines += size
		case strings.HasPrefix(path, filepath.Join(root, "store", "usage")):
			u.usage += size
		default:
			u.files, u.others = u.files+1, u.others+size
		}
		return nil
	}))
	return u
}
