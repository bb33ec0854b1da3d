//go:build bench

package bench

import (
	"flag"
	"fmt"
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

var mostSleepers = flag.Int("sleepers", 100_000, "the size at which the node of sleeping hosts stops growing")

// fewSleepers is the size of the node that the others are compared with.
const fewSleepers = 10

func TestSleepersCostNextToNothing(t *testing.T) {
	miss := misses(t)
	few, crowd := startWeighed(t), startWeighed(t)
	for _, n := range []weighed{few, crowd} {
		n.Deploy(tinyApp(t), tenant(0))
		rig.Must(t, putToSleep(n.Node, tenant(0)))
		createTenants(t, n.Node, "", 1, fewSleepers)
	}
	for hosts, size := fewSleepers, 1000; size <= *mostSleepers; hosts, size = size, size*10 {
		// The targets are for the largest size. At the others, what any busy daemon uses outweighs the hosts.
		missAtSize := func(format string, args ...any) {
			if size*10 > *mostSleepers {
				miss("with %d sleepers, %s", size, fmt.Sprintf(format, args...))
			}
		}
		rate := createTenants(t, crowd.Node, "", hosts, size)
		fmt.Printf("\n==== %d sleeping hosts ====\n\nCreated from %d on, by 64 callers: %.0f a second\n", size, hosts, rate)
		if rate < 1000 {
			missAtSize("%.0f hosts were created a second; the target is 1,000", rate)
		}
		compareSpeed(t, few, crowd, size, missAtSize)
		compareIdleness(few, crowd, size, missAtSize)
		compareFootprints("Memory, as the node has grown", few, crowd, size, missAtSize)
		compareRestarts(t, few, crowd, size, missAtSize)
		compareFootprints("Memory, after a restart", few, crowd, size, missAtSize)
	}
}

// Each host is woken once, saves a database, and goes back to sleep. At the full size that takes most of half an hour.
func TestSleepersThatHaveAllRun(t *testing.T) {
	size, miss := *mostSleepers, misses(t)
	few, crowd := startWeighed(t), startWeighed(t)
	for n, hosts := range map[weighed]int{few: fewSleepers, crowd: size} {
		n.Deploy(tinyApp(t), tenant(0))
		rig.Must(t, putToSleep(n.Node, tenant(0)))
		createTenants(t, n.Node, "", 1, hosts)
		took := share(t, 8, 0, hosts, func(i int) error { return cycle(n.Node, tenant(i)) })
		fmt.Printf("%d hosts have run, in %s\n", hosts, took.Round(time.Second))
	}
	compareIdleness(few, crowd, size, miss)
	compareFootprints("Memory, once every host has run", few, crowd, size, miss)
	for _, n := range []weighed{few, crowd} {
		const localCopies = "torpor_disk_sleeping_bytes"
		before := n.Metric(localCopies)
		n.Kill()
		n.Restart()
		rig.Await(t, "every sleeper's record to be read", func() bool { return n.Metric(localCopies) == before })
	}
	compareIdleness(few, crowd, size, miss)
	compareFootprints("Memory, after a restart", few, crowd, size, miss)
}

// bothSides measures the two nodes in turn, and reports on them.
func bothSides(title string, rounds int, few, crowd weighed, size int, measure func(weighed) time.Duration) (small, large *side) {
	small = &side{name: fmt.Sprintf("%d hosts", fewSleepers), measure: func() time.Duration { return measure(few) }}
	large = &side{name: fmt.Sprintf("%d hosts", size), measure: func() time.Duration { return measure(crowd) }}
	interleave(rounds, small, large)
	report(title, small, large)
	return small, large
}

func compareSpeed(t *testing.T, few, crowd weighed, size int, miss func(string, ...any)) {
	const rounds, requests, target = 150, 100, 1.1
	host := tenant(0)
	small, large := bothSides("A wake", rounds, few, crowd, size, func(n weighed) time.Duration {
		took := timeWake(t, n.Node, host, "/", "hello")
		rig.Must(t, putToSleep(n.Node, host))
		return took
	})
	if ratio := large.median() / small.median(); ratio > target {
		miss("a wake takes %.2f times as long as with %d; the target is %.1f", ratio, fewSleepers, target)
	}

	small, large = bothSides(fmt.Sprintf("%d warm requests", requests), rounds, few, crowd, size, func(n weighed) time.Duration {
		began := time.Now()
		for range requests {
			n.Get(host, "/").Is(t, http.StatusOK)
		}
		return time.Since(began)
	})
	if ratio := large.median() / small.median(); ratio > target {
		miss("a warm request takes %.2f times as long as with %d; the target is %.1f", ratio, fewSleepers, target)
	}

	// A collection of the large heap is rare and long, so a median would hide it. This compares the totals.
	const callers, burst, bursts = 64, 5000, 12
	total := map[*rig.Node]time.Duration{}
	if size*10 > *mostSleepers {
		bothSides(fmt.Sprintf("%d warm requests, on %d connections", burst, callers), bursts, few, crowd, size, func(n weighed) time.Duration {
			took := share(t, callers, 0, burst, func(int) error { return expect(n.Get(host, "/"), http.StatusOK) })
			total[n.Node] += took
			return took
		})
		ratio := total[crowd.Node].Seconds() / total[few.Node].Seconds()
		fmt.Printf("All rounds together took %.2f times as long\n\n", ratio)
		if ratio > target {
			miss("requests on %d connections take %.2f times as long as with %d; the target is %.1f", callers, ratio, fewSleepers, target)
		}
	}
	rig.Must(t, putToSleep(few.Node, host))
	rig.Must(t, putToSleep(crowd.Node, host))
}

// compareIdleness allows a thousandth of a core more, since both figures are near nothing.
func compareIdleness(few, crowd weighed, size int, miss func(string, ...any)) {
	const quietDown, allowance = 2 * time.Second, 0.1
	span := 3 * time.Second
	if size*10 > *mostSleepers {
		span = 15 * time.Second
	}
	time.Sleep(quietDown)
	fewBefore, crowdBefore := few.cpu(), crowd.cpu()
	time.Sleep(span)
	small, large := 100*(few.cpu()-fewBefore).Seconds()/span.Seconds(), 100*(crowd.cpu()-crowdBefore).Seconds()/span.Seconds()
	fmt.Printf("Idle for %s: %.2f%% of a core with %d hosts, %.2f%% with %d\n", span, small, fewSleepers, large, size)
	if large > small+allowance {
		miss("an idle daemon uses %.2f%% of a core, against %.2f%% with %d", large, small, fewSleepers)
	}
}

func compareFootprints(title string, few, crowd weighed, size int, miss func(string, ...any)) {
	// A periodic job may be under way on one side only.
	const target, passing = 2 * kilobyte, 2
	small, large := few.weigh(), crowd.weigh()
	printFootprintHeader(title)
	small.print(fmt.Sprintf("%d hosts", fewSleepers))
	large.print(fmt.Sprintf("%d hosts", size))
	if each := large.each(small, size-fewSleepers); each.heap > target || each.resident() > target {
		miss("each takes %.0f bytes of heap and %.0f resident; the target is %.0f", each.heap, each.resident(), target)
	}
	if large.goroutines > small.goroutines+passing || large.descriptors > small.descriptors+passing {
		miss("the daemon has %.0f goroutines and %.0f descriptors, against %.0f and %.0f", large.goroutines, large.descriptors, small.goroutines, small.descriptors)
	}
}

func compareRestarts(t *testing.T, few, crowd weighed, size int, miss func(string, ...any)) {
	const rounds, target = 2, 5000
	_, large := bothSides("From a start after kill -9 to a host's first response", rounds, few, crowd, size, func(n weighed) time.Duration {
		n.Kill()
		began := time.Now()
		n.Restart()
		timeWake(t, n.Node, tenant(0), "/", "hello")
		took := time.Since(began)
		rig.Must(t, putToSleep(n.Node, tenant(0)))
		return took
	})
	rig.Equal(t, "hosts after the restarts", crowd.Metric("torpor_cluster_hosts"), float64(size))
	if slowest := large.quantile(1); slowest > target {
		miss("a restart takes %.0f ms; the target is %d", slowest, target)
	}
}
