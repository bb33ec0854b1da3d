//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

func TestWritersShareTheirTripsToASlowStore(t *testing.T) {
	const host, rounds, each, delay, target = "work.localhost", 15, 10, 20 * time.Millisecond, 8.0
	miss := misses(t)
	s3 := storetest.S3(t)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t), Flags: []string{"--store", s3.URL()}, Env: s3.Env()})
	n.Deploy(workApp(t, "work"), host)
	s3.SetDelay(delay)

	write := func() (reply rig.Reply) {
		for range each {
			reply = n.Post(host, "/rows", "")
			if reply.Err != nil || reply.Status != http.StatusOK {
				break
			}
		}
		return reply
	}
	written := 0
	writers := func(name string, count int) *side {
		return &side{name: name, measure: func() time.Duration {
			began := time.Now()
			var running []func() rig.Reply
			for range count {
				running = append(running, rig.Background(write))
			}
			for _, lastReply := range running {
				lastReply().Is(t, http.StatusOK)
			}
			written += count * each
			return time.Since(began) / time.Duration(count*each)
		}}
	}
	one, many := writers("1 writer", 1), writers("32 writers", 32)
	interleave(rounds, one, many)
	rig.Equal(t, "rows", n.Get(host, "/rows").Is(t, http.StatusOK).Body, strconv.Itoa(written))
	if one.quantile(0.01) < delay.Seconds()*1000 {
		t.Fatalf("a lone write took %.2f ms, so it did not wait for the store", one.quantile(0.01))
	}

	report(fmt.Sprintf("Time per acknowledged write, with %s added to each store call", delay), many, one)
	fmt.Printf("writes a second: %.0f with 1 writer, %.0f with 32\n\n", 1000/one.median(), 1000/many.median())
	if ratio := one.median() / many.median(); ratio < target {
		miss("32 writers get %.1f times the writes of one; the target is %.0f", ratio, target)
	}
}
