package lease

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

const lookEvery = 50 * time.Millisecond

// scene is a leader that looks at its workers, on a clock of the test's own.
type scene struct {
	t     *testing.T
	s     *state.State
	watch Watch
	now   time.Duration
	// The silent nodes send no renewals, and the storeless say in theirs that the store is down.
	silent, storeless []string
}

// newScene has the workers a and b in one region, and far in another, all renewing steadily.
func newScene(t *testing.T) *scene {
	c := &scene{t: t, s: new(state.State), now: time.Hour}
	c.join("a", "east", state.Worker).join("b", "east", state.Worker).join("far", "west", state.Worker).join("edge", "east", state.Edge)
	return c.calm(2 * RaftOver)
}

func (c *scene) do(cmds ...state.Command) *scene {
	c.t.Helper()
	for _, cmd := range cmds {
		var err error
		c.s, _, err = c.s.Apply(1, time.Time{}, cmd)
		if err != nil {
			c.t.Fatalf("%T%+[1]v: %v", cmd, err)
		}
	}
	return c
}

func (c *scene) join(name, region string, roles ...string) *scene {
	c.do(state.AddRegion{Name: region, Store: state.Store{URL: region}},
		state.AddInvite{Invite: state.Invite{Roles: roles, Expires: time.Unix(1, 0)}}, state.Enroll{Name: name, ID: name, Region: region, Roles: roles})
	return c.do(state.Announce{By: c.by(name)})
}

func (c *scene) by(name string) claim.Holder {
	node, _ := c.s.Node(name)
	return node.Holder()
}

func (c *scene) silence(nodes ...string) *scene {
	c.silent = nodes
	return c
}

func (c *scene) storeDown(nodes ...string) *scene {
	c.storeless = nodes
	return c
}

// look moves the clock on, commits the renewals that are due, and spells the verdicts.
func (c *scene) look() string {
	c.now += lookEvery
	if c.now%Tick == 0 {
		renew := state.Renew{Tick: c.s.Meta().Ticks + 1}
		for node := range c.s.Nodes() {
			if !slices.Contains(c.silent, node.Name) {
				renew.Renewals = append(renew.Renewals, state.Renewal{By: node.Holder(), StoreDown: slices.Contains(c.storeless, node.Name)})
			}
		}
		if len(renew.Renewals) > 0 {
			c.do(renew)
		}
	}
	var verdicts []Verdict
	var words []string
	c.watch, verdicts = c.watch.Look(c.s, c.now)
	for _, v := range verdicts {
		step := map[Step]string{FenceSilent: "silent", FenceStoreless: "storeless", Verify: "verify"}[v.Step]
		words = append(words, strings.TrimSpace(fmt.Sprint(step, " ", v.Node.Name, " ", v.Helper.Name)))
	}
	return strings.Join(words, "; ")
}

// calm checks that nothing is due for a span, and on until the next batch of renewals.
func (c *scene) calm(span time.Duration) *scene {
	c.t.Helper()
	for began := c.now; c.now-began < span || c.now%Tick != 0; {
		if got := c.look(); got != "" {
			c.t.Fatalf("%q is due after %s", got, c.now-began)
		}
	}
	return c
}

// finds checks the next verdict, and just when it comes.
func (c *scene) finds(want string, after time.Duration) *scene {
	c.t.Helper()
	began, got := c.now, ""
	for got == "" && c.now-began < after {
		got = c.look()
	}
	if got != want || c.now-began != after {
		c.t.Fatalf("%q is due after %s, want %q after %s", got, c.now-began, want, after)
	}
	return c
}

func (c *scene) fence(name string, reason state.FenceReason) *scene {
	node, _ := c.s.Node(name)
	return c.do(state.FenceNode{Node: node.Holder(), Reason: reason, Renewals: node.Pulse.Renewals})
}

// comesBack takes a through a fence and into a new enrollment.
func (c *scene) comesBack(reason state.FenceReason) *scene {
	c.fence("a", reason).look()
	c.do(state.VerifyFence{Node: c.by("a")}, state.Reenroll{By: c.by("a")})
	return c.do(state.Announce{By: c.by("a")}).silence().calm(Tick)
}

func TestASilentWorkerIsFencedOnceItsLeaseIsOverAndThenVerifiedOnce(t *testing.T) {
	c := newScene(t).silence("a").finds("silent a b", RaftOver).fence("a", state.Silent).finds("verify a", lookEvery)
	c.do(state.VerifyFence{Node: c.by("a")}).calm(time.Minute)
}

func TestOneRenewalRestartsTheWait(t *testing.T) {
	newScene(t).silence("a").calm(Raft-Tick).silence().calm(Tick).silence("a").finds("silent a b", RaftOver)
}

func TestANewLeaderAndOneThatStalledWaitAWholeLeaseOfTheirOwn(t *testing.T) {
	for _, interrupt := range []func(*scene){func(c *scene) { c.watch = Watch{} }, func(c *scene) { c.now += 30 * time.Second }} {
		c := newScene(t).silence("a").calm(Raft)
		interrupt(c)
		c.finds("silent a b", lookEvery+RaftOver)
	}
}

func TestPausingEveryNodeFencesNobodyThoughOneIsSlowerToResume(t *testing.T) {
	newScene(t).silence("a", "b", "far", "edge").calm(30 * time.Second).silence("a").calm(Raft).silence().calm(time.Minute)
}

func TestNoNodeIsFencedUnlessAWorkerOfItsRegionCouldTakeItsHosts(t *testing.T) {
	newScene(t).silence("far", "edge").calm(time.Minute)
	newScene(t).silence("a", "b").calm(time.Minute)
	newScene(t).silence("a").storeDown("b").calm(time.Minute)
	newScene(t).do(state.SetDraining{Node: "b", Draining: true}).silence("a").calm(time.Minute)
}

func TestANodeThatIsStillJoiningIsNotFenced(t *testing.T) {
	c := newScene(t).fence("a", state.Silent)
	c.do(state.VerifyFence{Node: c.by("a")}, state.Reenroll{By: c.by("a")}).silence("a").calm(time.Minute)
}

func TestAStoreOutageFencesOnlyAWorkerThatAloneCannotReachTheStore(t *testing.T) {
	newScene(t).storeDown("a", "b").calm(time.Minute)
	newScene(t).storeDown("a").finds("storeless a b", Tick-lookEvery+RaftOver)
}

func TestAForcedFenceIsVerifiedOnlyAfterTheLeaseThatTheNodeMayHoldEvenByANewLeader(t *testing.T) {
	for _, reason := range []state.FenceReason{state.ByOperator, state.NoStore, state.ShutDown} {
		c := newScene(t).fence("far", reason).finds("verify far", RaftOver)
		c.watch = Watch{}
		c.finds("verify far", lookEvery+RaftOver)
	}
}

func TestANodeThatFlapsGetsLongerEachTimeUpToABoundUntilItHasBeenSteady(t *testing.T) {
	c := newScene(t)
	for flaps := range 13 {
		c.silence("a").finds("silent a b", RaftOver+min(time.Duration(max(flaps-1, 0))*RaftOver, maxBackoff)).comesBack(state.Silent)
	}
	c.calm(flapWindow).silence("a").finds("silent a b", RaftOver)
}

func TestShuttingDownIsNotFlapping(t *testing.T) {
	newScene(t).comesBack(state.ShutDown).comesBack(state.ShutDown).comesBack(state.ShutDown).silence("a").finds("silent a b", RaftOver)
}
