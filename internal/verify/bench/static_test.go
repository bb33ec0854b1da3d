//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

var wrkRequests = regexp.MustCompile(`(\d+) requests in`)

// ranFor sums the time for which the threads of a process and of its children have run.
func ranFor(t *testing.T, pid string) (total time.Duration) {
	threads, err := filepath.Glob("/proc/" + pid + "/task/*")
	rig.Must(t, err)
	for _, thread := range threads {
		stat, err := os.ReadFile(thread + "/schedstat")
		if err != nil {
			continue // the thread has ended
		}
		nanoseconds, err := strconv.ParseInt(strings.Fields(string(stat))[0], 10, 64)
		rig.Must(t, err)
		total += time.Duration(nanoseconds)
		children, _ := os.ReadFile(thread + "/children")
		for _, child := range strings.Fields(string(children)) {
			total += ranFor(t, child)
		}
	}
	return total
}

// fileRate is a side as throughput's. It adds the server's CPU time for a thousand requests to cost.
func fileRate(t *testing.T, name, url string, server *rig.Process) (rate, cost *side) {
	pid := strconv.Itoa(server.PID())
	cost = &side{name: name}
	rate = &side{name: name, measure: func() time.Duration {
		before := ranFor(t, pid)
		out := rig.Exec(nil, rig.Tool(t, "proxies/bin/wrk"), "-t1", "-c64", "-d1s", "-H", "Host: "+warmHost, url).Exits(t, 0).Stdout
		perSecond, counted := wrkRate.FindStringSubmatch(out), wrkRequests.FindStringSubmatch(out)
		if perSecond == nil || counted == nil || strings.Contains(out, "Non-2xx") || strings.Contains(out, "Socket errors") {
			t.Fatalf("requests to %s failed:\n%s", name, out)
		}
		requests, err := strconv.Atoi(counted[1])
		rig.Must(t, err)
		cost.times = append(cost.times, (ranFor(t, pid)-before)*1000/time.Duration(requests))
		speed, err := strconv.ParseFloat(perSecond[1], 64)
		rig.Must(t, err)
		return time.Duration(1000 / speed * float64(time.Second))
	}}
	return rate, cost
}

func TestStaticFilesBesideNginx(t *testing.T) {
	const rounds, ofNginx = 5, 0.7
	miss := misses(t)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	dir := n.Folder(workApp(t, "static", `static."/" = "public"`))
	public := filepath.Join(dir, "public")
	rig.Must(t, os.Mkdir(public, 0o755))
	sizes := []int{1, 16, 100, 1024}
	for _, size := range sizes {
		rig.Must(t, os.WriteFile(fmt.Sprintf("%s/%d.png", public, size), make([]byte, size<<10), 0o644))
	}
	n.Run("deploy", dir, "--host", warmHost)
	n.Run("host", "sleep", warmHost)
	address := "127.0.0.1:" + freePort(t)
	baseline := rig.Nginx(t, address, fmt.Sprintf("server { listen %s reuseport; keepalive_requests 1000000; sendfile on; tcp_nopush on; root %s; }", address, public))

	for _, size := range sizes {
		path := fmt.Sprintf("/%d.png", size)
		rig.Equal(t, "the file's size", len(n.Get(warmHost, path).Is(t, http.StatusOK).Body), size<<10)
		nginx, nginxCost := fileRate(t, "nginx", "http://"+address+path, baseline)
		torpor, torporCost := fileRate(t, "Torpor", "http://"+n.Edge+path, n.Daemon())
		interleave(rounds, nginx, torpor)
		reportRates(fmt.Sprintf("A static file of %d KiB, 64 connections", size), nginx, torpor)
		fmt.Printf("CPU for a request: nginx %.1f µs, Torpor %.1f µs\n", nginxCost.median(), torporCost.median())
		if ratio := nginx.median() / torpor.median(); ratio < ofNginx {
			miss("for %d KiB, Torpor has %.2f of nginx's throughput; the target is %.1f", size, ratio, ofNginx)
		}
	}
	rig.Equal(t, "the host's state", n.Host(warmHost).State, "asleep")
}
