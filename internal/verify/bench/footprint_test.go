//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const kilobyte = 1e3

// weighed is a node whose daemon can be asked to collect its garbage.
type weighed struct {
	*rig.Node
	t     *testing.T
	pprof string
}

func startWeighed(t *testing.T, flags ...string) weighed {
	pprof := "127.0.0.1:" + freePort(t)
	return weighed{rig.Start(t, rig.Options{Binary: rig.Production(t), Flags: append(flags, "--pprof", pprof)}), t, pprof}
}

// tinyApp is the app of the wake benchmark. No host of it falls asleep by itself during a run.
func tinyApp(t *testing.T) rig.App {
	return rig.App{Program: rig.Program(t, "./internal/verify/bench/tinyapp", "-tags=bench"), Config: []string{`idle = "1h"`}}
}

func tenant(i int) string { return fmt.Sprintf("tenant-%d.localhost", i) }

// share has some callers do the work for each number from first up to end, and ends the test if any fails.
func share(t *testing.T, callers, first, end int, work func(i int) error) time.Duration {
	var taken atomic.Int64
	var working sync.WaitGroup
	began := time.Now()
	for range callers {
		working.Go(func() {
			for i := first + int(taken.Add(1)) - 1; i < end && !t.Failed(); i = first + int(taken.Add(1)) - 1 {
				if err := work(i); err != nil {
					t.Errorf("%s: %v", tenant(i), err)
				}
			}
		})
	}
	working.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return time.Since(began)
}

func expect(reply rig.Reply, status int) error {
	if reply.Err != nil || reply.Status != status {
		return fmt.Errorf("got %v, want status %d", reply, status)
	}
	return nil
}

// createTenants has 64 callers create hosts through the API, and returns how many they made a second.
func createTenants(t *testing.T, via *rig.Node, holder string, first, end int) float64 {
	took := share(t, 64, first, end, func(i int) error {
		return expect(via.Call(http.MethodPost, "/v1/hosts", fmt.Sprintf(`{"name": %q, "app": "app", "node": %q}`, tenant(i), holder)), http.StatusCreated)
	})
	return float64(end-first) / took.Seconds()
}

func putToSleep(n *rig.Node, host string) error {
	return expect(n.Call(http.MethodPost, "/v1/hosts/"+host+"/sleep", ""), http.StatusOK)
}

// cycle wakes a sleeping host with a request, and puts it back to sleep.
func cycle(n *rig.Node, host string) error {
	reply := n.Get(host, "/")
	if err := expect(reply, http.StatusOK); err != nil {
		return err
	}
	if reply.Header.Get("Torpor-Wake") == "" {
		return fmt.Errorf("%s was awake already", host)
	}
	return putToSleep(n, host)
}

// footprint is what a daemon uses. Sizes are in bytes.
type footprint struct {
	// anonymous and mapped are resident, and logMapped is the part of the latter that is the Raft log.
	heap, anonymous, mapped, logMapped float64
	goroutines, descriptors            float64
}

// weigh reads resident memory before it forces the collections that show the live heap.
func (n weighed) weigh() footprint {
	n.CloseIdleConnections()
	var f footprint
	rig.Await(n.t, "the daemon's goroutines and descriptors to stop changing", func() bool {
		before := f
		time.Sleep(100 * time.Millisecond)
		f.goroutines, f.descriptors = n.Metric("go_goroutines"), n.Metric("process_open_fds")
		return f == before
	})
	status := n.proc("status")
	f.anonymous, f.mapped = sizeAfter(status, "RssAnon:"), sizeAfter(status, "RssFile:")
	if _, mapping, found := strings.Cut(n.proc("smaps"), "/log.db\n"); found {
		f.logMapped = sizeAfter(mapping, "Rss:")
	}
	// What lies in a sync.Pool survives one collection.
	for range 2 {
		req, err := http.NewRequest(http.MethodGet, "http://"+n.pprof+"/debug/pprof/heap?gc=1&debug=1", nil)
		rig.Must(n.t, err)
		// This figure is from before the profile is written. The metrics would include the garbage of that.
		f.heap = numberAfter(rig.Fetch(coldClient, req).Is(n.t, http.StatusOK).Body, "# HeapAlloc =")
	}
	return f
}

func (n weighed) proc(name string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", n.Daemon().PID(), name))
	rig.Must(n.t, err)
	return string(text)
}

// sizeAfter reads one of the kernel's figures, which are in KiB.
func sizeAfter(text, label string) float64 { return numberAfter(text, label) * 1024 }

func numberAfter(text, label string) (number float64) {
	_, rest, _ := strings.Cut(text, label)
	if _, err := fmt.Sscan(rest, &number); err != nil {
		panic(fmt.Sprintf("no number after %q: %v", label, err))
	}
	return number
}

// cpu is the time that the daemon's threads have run for. The scheduler's count is finer than the ticks in stat.
func (n weighed) cpu() (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", n.Daemon().PID()))
	rig.Must(n.t, err)
	for _, thread := range threads {
		text, err := os.ReadFile(thread)
		rig.Must(n.t, err)
		ran, err := strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)
		rig.Must(n.t, err)
		total += time.Duration(ran)
	}
	return total
}

func printFootprintHeader(title string) {
	fmt.Printf("\n%s\n%-32s %10s %10s %10s %10s %11s %12s\n", title, "", "live heap", "anonymous", "mapped", "of it log", "goroutines", "descriptors")
}

func (f footprint) print(name string) {
	fmt.Printf("%-32s %7.1f MB %7.1f MB %7.1f MB %7.1f MB %11.0f %12.0f\n", name,
		f.heap/megabyte, f.anonymous/megabyte, f.mapped/megabyte, f.logMapped/megabyte, f.goroutines, f.descriptors)
}

// each prints, and returns, what each of some hosts has added since base.
func (f footprint) each(base footprint, hosts int) footprint {
	per := func(now, before float64) float64 { return (now - before) / float64(hosts) }
	e := footprint{
		heap: per(f.heap, base.heap), anonymous: per(f.anonymous, base.anonymous), mapped: per(f.mapped, base.mapped),
		logMapped: per(f.logMapped, base.logMapped), goroutines: per(f.goroutines, base.goroutines), descriptors: per(f.descriptors, base.descriptors),
	}
	fmt.Printf("%-32s %7.2f KB %7.2f KB %7.2f KB %7.2f KB %11.2f %12.2f\n", "  for each added host",
		e.heap/kilobyte, e.anonymous/kilobyte, e.mapped/kilobyte, e.logMapped/kilobyte, e.goroutines, e.descriptors)
	return e
}

// resident leaves out the pages of the binary, which do not depend on the hosts.
func (f footprint) resident() float64 { return f.anonymous + f.logMapped }

// peakMegabytes is the most memory that a process has ever had resident.
func peakMegabytes(t *testing.T, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	rig.Must(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	rig.Must(t, err)
	return kibibytes * 1024 / megabyte
}
