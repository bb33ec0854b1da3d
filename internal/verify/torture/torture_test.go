// Package torture puts a cluster of real processes through faults while clients
// record what they are told, and then checks that record.
package torture

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// tally counts what has happened, by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string, count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[name] += count
}

func (t *tally) of(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

// The counts that decide whether a run means anything.
const (
	acknowledgedWrites = "acknowledged writes"
	allFaults          = "faults"
	failovers          = "failovers"
	moves              = "moves"
	idleStops          = "idle stops"
	hibernations       = "hibernations"
	standbyTakeovers   = "failovers and drains to a standby"
	collected          = "objects collected"
	thaws              = "thaws"
	takeovers          = "hosts taken from a fenced node"
	deploys            = "deploys that passed"
	undoneMigrations   = "deploys that failed after a migration"
	rollbacks          = "rollbacks"
	variableChanges    = "changes of variables"
)

func settings(t *testing.T) (length time.Duration, seed uint64) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("TORPOR_TORTURE"), "20s"))
	rig.Must(t, err)
	seed, err = strconv.ParseUint(cmp.Or(os.Getenv("TORPOR_TORTURE_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	rig.Must(t, err)
	return length, seed
}

// needs returns the least counts of a run that means something.
func (c *cluster) needs(minutes int, long bool) map[string]int {
	needed := map[string]int{
		acknowledgedWrites: 100 + 300*minutes, allFaults: 3 + 3*minutes, failovers: 2 + minutes, moves: 1 + minutes, idleStops: 1 + minutes,
		hibernations: 1 + minutes, deploys: 1 + minutes,
	}
	for _, a := range c.apps {
		needed[acknowledgedWrites+": "+a.engine.name] = 10 + 30*minutes
	}
	if !long {
		return needed
	}
	seldom := 1 + minutes/10
	needed[collected], needed[thaws] = minutes, minutes
	for _, name := range []string{standbyTakeovers, undoneMigrations, rollbacks, variableChanges} {
		needed[name] = seldom
	}
	for _, a := range c.apps {
		needed[deploys+": "+a.engine.name], needed[takeovers+": "+a.engine.name] = seldom, seldom
	}
	return needed
}

func TestNoFaultLosesAWriteOrGivesTwoWriters(t *testing.T) {
	length, seed := settings(t)
	t.Logf("TORPOR_TORTURE=%s TORPOR_TORTURE_SEED=%d", length, seed)
	long := length >= 2*time.Minute
	c := found(t, long)
	needed := c.needs(int(length/time.Minute), long)
	short := func() (names []string) {
		for _, name := range slices.Sorted(maps.Keys(needed)) {
			if c.tally.of(name) < needed[name] {
				names = append(names, fmt.Sprintf("%d %s of %d", c.tally.of(name), name, needed[name]))
			}
		}
		return names
	}

	var clients, operator sync.WaitGroup
	visiting, stopVisits := context.WithCancel(t.Context())
	operating, stopOperating := context.WithCancel(visiting)
	defer operator.Wait()
	defer clients.Wait()
	defer stopVisits()
	streams := uint64(0)
	random := func() *rand.Rand { streams++; return rand.New(rand.NewPCG(seed, streams)) }
	for _, h := range c.hosts {
		for _, edge := range c.edges {
			rng := random()
			clients.Go(func() { c.visit(visiting, h, edge, rng) })
		}
	}
	// A database that is first made during a trial is a change of schema, which would bind its host to that build.
	c.awaitWrites()
	operatorsRandom := random()
	operator.Go(func() { c.operate(operating, operatorsRandom) })
	operator.Go(func() { c.countRests(operating, napper, "asleep", idleStops) })
	operator.Go(func() { c.countRests(operating, hibernator, "hibernated", hibernations) })
	churnsRandom := random()
	operator.Go(func() { c.churn(operating, churnsRandom) })
	d := deployer{cluster: c, rng: random()}
	operator.Go(func() { d.run(operating) })

	// A slow machine gets more time to do enough.
	n := nemesis{cluster: c, rng: random()}
	for began := time.Now(); time.Since(began) < length || len(short()) > 0 && time.Since(began) < length+2*time.Minute; {
		n.round()
	}
	stopOperating()
	operator.Wait()
	c.awaitRecovery()
	stopVisits()
	clients.Wait()

	for _, h := range c.hosts {
		final := c.finalRows(h)
		if err := judge(h.history, final); err != nil {
			t.Errorf("%s: %v", h.name, err)
		}
		verified := c.controls[0].Try("verify", h.name)
		if verified.Code != 0 {
			t.Errorf("torpor verify %s: exit status %d\n%s", h.name, verified.Code, verified.Text())
		}
		c.tally.add("rows of "+h.name, len(final))
		c.tally.add("app processes that wrote", len(slices.CompactFunc(final, func(a, b row) bool { return a.life == b.life })))
	}
	for _, name := range slices.Sorted(maps.Keys(c.tally.counts)) {
		t.Logf("%7d %s", c.tally.of(name), name)
	}
	if lacking := short(); len(lacking) > 0 {
		t.Errorf("too little happened for the run to mean anything: %s", strings.Join(lacking, ", "))
	}
}
