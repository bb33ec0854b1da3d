//go:build full

package apps

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const clients = 4

// receipt is a write that the app acknowledged.
type receipt struct {
	text string
	kept func() bool
}

// lost names the writes that the app no longer has.
func lost(receipts []receipt) (texts []string) {
	for _, r := range receipts {
		if !r.kept() {
			texts = append(texts, r.text)
		}
	}
	return texts
}

// round records what the clients of one round were told.
type round struct {
	mu       sync.Mutex
	receipts []receipt
	// served counts the acknowledged writes of each client.
	served [clients]int
	// refusal is the latest reply that acknowledged nothing.
	refusal rig.Reply
}

func (r *round) record(client int, text string, reply rig.Reply, kept func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if kept == nil {
		r.refusal = reply
		return
	}
	r.receipts = append(r.receipts, receipt{text, kept})
	r.served[client]++
}

// reached reports whether there are count receipts, with one for every client.
func (r *round) reached(count int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.receipts) >= count && slices.Min(r.served[:]) > 0
}

// playRound kills the daemon while clients write, removes the host's local folder, and restarts the node.
func playRound(s site, writers []writer, number int) []receipt {
	s.t.Helper()
	var r round
	var running sync.WaitGroup
	writing, cancel := context.WithCancel(s.t.Context())
	stop := func() {
		cancel()
		running.Wait()
	}
	defer func() {
		stop()
		if s.t.Failed() {
			s.t.Logf("round %d: writes acknowledged to each client: %v; last refusal: %v", number, r.served, r.refusal)
		}
	}()
	for client := range clients {
		running.Go(func() {
			for count := 0; writing.Err() == nil; count++ {
				text := fmt.Sprintf("round%d-client%d-write%d", number, client, count)
				reply, kept := writers[client%len(writers)](text)
				r.record(client, text, reply, kept)
			}
		})
	}
	wanted := 10 + rand.IntN(30)
	rig.Await(s.t, fmt.Sprintf("%d acknowledged writes", wanted), func() bool { return r.reached(wanted) })
	s.crashUnder(stop)
	return r.receipts
}

// TORPOR_APP_ROUNDS sets the rounds of each app.
func TestNoRealAppLosesAnAcknowledgedWriteToAKillAndALostDisk(t *testing.T) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("TORPOR_APP_ROUNDS"), "2"))
	rig.Must(t, err)
	if rounds < 1 {
		t.Fatalf("TORPOR_APP_ROUNDS is %d, want at least 1", rounds)
	}
	for _, app := range []realApp{pocketBaseApp, giteaApp, djangoApp, etcdApp, nodeREDApp} {
		t.Run(app.name, func(t *testing.T) {
			t.Parallel()
			n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
			s, writers := app.deploy(t, n, app.build(t, n))
			var all []receipt
			for number := range rounds {
				began := time.Now()
				receipts := playRound(s, writers, number)
				rig.Equal(t, "the lost writes", fmt.Sprint(lost(receipts)), "[]")
				t.Logf("round %d kept %d writes, in %s", number, len(receipts), time.Since(began).Round(time.Millisecond))
				all = append(all, receipts...)
			}
			rig.Equal(t, "the writes that a later round lost", fmt.Sprint(lost(all)), "[]")
			n.Run("verify")
		})
	}
}

// This shows that the test above can fail.
func TestTheSameRoundsLoseAcknowledgedWritesUnderAsync(t *testing.T) {
	const rounds = 10
	for _, app := range []realApp{pocketBaseApp, etcdApp} {
		t.Run(app.name, func(t *testing.T) {
			t.Parallel()
			n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
			build := app.build(t, n)
			configure(t, build, `durability = "async"`)
			s, writers := app.deploy(t, n, build)
			// A stop saves the login, so that only the clients' writes are at stake.
			s.evict()
			for number := range rounds {
				receipts := playRound(s, writers, number)
				texts := lost(receipts)
				if len(texts) > 0 {
					t.Logf("round %d lost %d of %d writes", number, len(texts), len(receipts))
					return
				}
			}
			t.Fatalf("%d rounds lost nothing, so the check cannot see a loss", rounds)
		})
	}
}
