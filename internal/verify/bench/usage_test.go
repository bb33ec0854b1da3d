//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/usage"
	"torpor/internal/serve/wire"
	"torpor/internal/storage/ledger"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// withMonthOfUsage starts a node whose store has a month in which each host was in use for one hour a day.
func withMonthOfUsage(t *testing.T, month usage.Span, hosts int) *rig.Node {
	c := rig.Found(t, rig.Options{Binary: rig.Production(t)}, "node", "control,worker,edge")
	n := c.Nodes[0]
	n.Shutdown()
	book := ledger.New(storetest.Open(t, c.Store), rig.ClusterKey(t, n.Data))
	writer, random := ledger.NewWriter(month.From), rand.New(rand.NewPCG(1, 1))
	for _, day := range month.Steps(usage.OneDay, month.To) {
		counted := usage.Set{}
		for i := range hosts {
			at := day.From + usage.Instant(i%24)*usage.OneHour
			counts := usage.Counts{
				Requests: 1, BytesIn: random.Int64N(1e6), BytesOut: random.Int64N(1e8),
				AwakeMillis: random.Int64N(3e6), CPUMicros: random.Int64N(1e8), MemoryByteSeconds: random.Int64N(1e11),
			}
			counted.Add(usage.Record{
				Host:  usage.Host{Name: tenant(i), Incarnation: fmt.Sprintf("%032x", i), App: "default/app", Created: month.From},
				Hours: []usage.Hour{{Start: at, Counts: counts}},
				Data:  usage.Read(at, random.Int64N(1e9)), Stored: usage.Read(at, random.Int64N(1e9)), Labels: usage.Read(at, claim.Labels{{Key: "plan", Value: "pro"}}),
			})
		}
		batches, err := writer.Cut(usage.Each(counted.Sorted()), day.To)
		rig.Must(t, err)
		for _, batch := range batches {
			rig.Must(t, book.Put(t.Context(), batch))
		}
		rig.Must(t, book.Fold(t.Context(), day.To-1, day.To-1))
	}
	return n
}

func TestUsageReportOfAMonth(t *testing.T) {
	const rounds, timeTarget, memoryAllowance = 5, 12, 32
	miss, most := misses(t), scaled(t, 100_000)
	month := (usage.At(time.Now()).Month().From - 1).Month()
	name := month.From.Time().Format("2006-01")
	sizes := []int{most / 10, most}
	nodes := []*rig.Node{withMonthOfUsage(t, month, sizes[0]), withMonthOfUsage(t, month, sizes[1])}
	var whole, single []*side
	for i, n := range nodes {
		n.Restart()
		whole = append(whole, &side{name: fmt.Sprintf("%d hosts", sizes[i]), measure: func() time.Duration {
			began, lines := time.Now(), 0
			body := n.Stream(n.APIRequest(http.MethodGet, "/v1/usage?format=csv&strict&month="+name, ""))
			scanner := bufio.NewScanner(body)
			for scanner.Scan() {
				lines++
			}
			rig.Must(t, scanner.Err())
			rig.Must(t, body.Close())
			rig.Equal(t, "lines", lines, sizes[i]+1)
			return time.Since(began)
		}})
		single = append(single, &side{name: whole[i].name, measure: func() time.Duration {
			began := time.Now()
			reply := n.Call(http.MethodGet, "/v1/hosts/"+tenant(5)+"/usage?month="+name, "").Is(t, http.StatusOK)
			rig.Contains(t, reply.Body, fmt.Sprintf(`"requests":%d,`, (month.To-month.From)/usage.OneDay))
			return time.Since(began)
		}})
	}
	interleave(rounds, whole...)
	report("A month's report on all hosts, as CSV", whole...)
	interleave(rounds, single...)
	report("A month's report on one host", single...)
	small, large := peakMegabytes(t, nodes[0].Daemon().PID()), peakMegabytes(t, nodes[1].Daemon().PID())
	fmt.Printf("The daemon's peak memory: %.0f MB and %.0f MB\n\n", small, large)
	if ratio := whole[1].median() / whole[0].median(); ratio > timeTarget {
		miss("ten times the hosts take %.1f times as long; the target is %d", ratio, timeTarget)
	}
	if large > small+memoryAllowance {
		miss("ten times the hosts take %.0f MB more memory; the target is %d", large-small, memoryAllowance)
	}
}

// The machine's noise is far above 3% from one second to the next. So one node and one app serve
// both sides, in many short pairs, and the figure is the median of the pairs' ratios.
func TestUsageCountingOfWarmRequests(t *testing.T) {
	const callers, burst, target, switchTakes = 16, 1000, 0.03, 20 * time.Millisecond
	miss, pairs := misses(t), scaled(t, 600)
	n := rig.Prepare(t, rig.Options{})
	n.Failpoint("counting-switch", "node")
	n.Restart()
	n.Deploy(workApp(t, "warm"), warmHost)
	daemon := weighed{Node: n, t: t}
	var sent int
	var cpu [2]time.Duration
	measure := func(i int) time.Duration {
		time.Sleep(switchTakes)
		before := daemon.cpu()
		took := share(t, callers, 0, burst, func(int) error { return expect(n.Get(warmHost, "/ping"), http.StatusOK) })
		cpu[i] += daemon.cpu() - before
		return took
	}
	without := &side{name: "without counting", measure: func() time.Duration {
		defer n.Failpoint("no-counting", "node")()
		return measure(0)
	}}
	with := &side{name: "with counting", measure: func() time.Duration {
		sent += burst
		return measure(1)
	}}
	interleave(pairs, without, with)
	report(fmt.Sprintf("%d warm requests, on %d connections", burst, callers), without, with)

	counted := rig.JSON[wire.HostUsage](n, "usage", warmHost, "--from", "24h ago").Requests
	if math.Abs(float64(counted)/float64(sent)-1) > 0.02 {
		t.Fatalf("%d requests were counted, of %d that should be: the switch does not work", counted, sent)
	}
	var losses []float64
	for i := range pairs {
		losses = append(losses, 1-without.times[i].Seconds()/with.times[i].Seconds())
	}
	slices.Sort(losses)
	// The true median lies within this many ranks of the middle, 19 times in 20.
	middle, spread := pairs/2, min(int(math.Sqrt(float64(pairs))), (pairs-1)/2)
	fmt.Printf("Throughput lost to counting: %.2f%% (95%% interval: %.2f%% to %.2f%%)\n", 100*losses[middle], 100*losses[middle-spread], 100*losses[middle+spread])
	fmt.Printf("The daemon's CPU time: %.2f%% more\n\n", 100*(cpu[1].Seconds()/cpu[0].Seconds()-1))
	if most := losses[middle+spread]; most >= target {
		miss("the counting may cost up to %.1f%%; the target is under %.0f%%", 100*most, 100*target)
	}
}
