package state

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
)

const notes = "default/notes"

var (
	first      = HostRef{"a.test", "life-a"}
	second     = HostRef{"b.test", "life-b"}
	imported   = HostRef{"c.test", "life-c"}
	ledgerTime = time.Unix(1_700_000_000, 0)
	base       = claim.Position{Epoch: 1, Round: 1}
	profile    = Profile{Capacity: 10, Understands: []uint32{KeepsLosses, RolloutRules}}
	allRoles   = []string{Control, Worker, Edge}
)

// ledger applies commands in turn.
type ledger struct {
	*State
	t *testing.T
}

func deploy(id, build string, first HostRef) Deploy {
	cfg := config.Config{Name: notes, Idle: time.Minute}
	cfg.Data.Retention = 100 * time.Hour
	return Deploy{ID: id, Build: Build{ID: buildid.Parse(build), Config: cfg}, First: first}
}

func addRegion(name string) AddRegion { return AddRegion{name, Store{name, "s3://" + name}} }

func invite(hash string, roles ...string) AddInvite {
	return AddInvite{Invite{Hash: hash, Roles: roles, Expires: ledgerTime.Add(time.Hour)}}
}

// enroll uses the invitation that has the node's name.
func enroll(name, region string, roles ...string) Enroll {
	if len(roles) == 0 {
		roles = allRoles
	}
	return Enroll{Invite: name, Name: name, ID: "id-" + name, Key: "key-" + name, Region: region, Roles: roles, Profile: profile}
}

// enrolled has the node n1, in the region east.
func enrolled(t *testing.T) *ledger {
	l := (&ledger{&State{}, t}).do(Found{"cluster"}, addRegion("east"), enroll("n1", "east"))
	return l.do(Announce{l.by("n1"), profile})
}

// deployed has two hosts on the build "old".
func deployed(t *testing.T) *ledger {
	return enrolled(t).do(deploy("r1", "old", first), CompleteCreate{first}).swaps(first).finish().
		do(CreateHost{Host: second, App: notes, Key: "key"}, CompleteCreate{second})
}

func (l *ledger) join(name, region string, roles ...string) *ledger {
	l.t.Helper()
	l.do(addRegion(region), invite(name, allRoles...), enroll(name, region, roles...))
	return l.do(Announce{l.by(name), profile})
}

func (l *ledger) do(cmds ...Command) *ledger {
	l.t.Helper()
	return l.refuses("", cmds...)
}

func (l *ledger) refuses(want fault.Code, cmds ...Command) *ledger {
	l.t.Helper()
	for _, cmd := range cmds {
		next, _, err := l.Apply(l.Meta().Index+1, ledgerTime, cmd)
		if fault.CodeOf(err) != want {
			l.t.Fatalf("%T%+[1]v gave %q (%v), want %q", cmd, fault.CodeOf(err), err, want)
		}
		l.State = next
		if err == nil {
			l.checkSuspects()
		}
	}
	return l
}

// ignores checks that each command succeeds and changes nothing.
func (l *ledger) ignores(cmds ...Command) *ledger {
	l.t.Helper()
	for _, cmd := range cmds {
		before := slices.Collect(l.at(0).Records())
		if after := slices.Collect(l.do(cmd).at(0).Records()); !reflect.DeepEqual(after, before) {
			l.t.Fatalf("%T%+[1]v changed the state", cmd)
		}
	}
	return l
}

func (l *ledger) host(ref HostRef) *claim.Claim {
	l.t.Helper()
	c, err := l.Find(ref)
	if err != nil {
		l.t.Fatal(err)
	}
	return c
}

func (l *ledger) node(name string) Node {
	l.t.Helper()
	node, err := l.FindNode(name)
	if err != nil {
		l.t.Fatal(err)
	}
	return node
}

func (l *ledger) by(node string) claim.Holder { return l.node(node).Holder() }

func (l *ledger) starts(ref HostRef, want string) *ledger {
	l.t.Helper()
	got := ""
	if build, ok := l.Installed(l.host(ref)); ok {
		got = build.ID.String()
	}
	if got != want {
		l.t.Fatalf("%s would start %q, want %q", ref.Name, got, want)
	}
	return l
}

// evidence asks a lifecycle, which alone can make it, under the plan of the host's holder.
func (l *ledger) evidence(ref HostRef) claim.Stop {
	l.t.Helper()
	c := l.host(ref)
	life, _ := lifecycle.Resume(c.Name, c.Incarnation, lifecycle.Record{Proof: lifecycle.NeverLaunched}, l.Plan(c, c.Holder), time.Time{})
	_, effects := life.Step(lifecycle.Asked{Goal: lifecycle.Prove, Fence: c.TransitionFence()}, time.Time{})
	answer := effects[0].(lifecycle.Answer)
	if answer.Err != nil {
		l.t.Fatal(answer.Err)
	}
	return answer.Evidence.Stop()
}

func (l *ledger) woken(ref HostRef) *ledger {
	l.t.Helper()
	by := l.host(ref).Holder
	return l.do(TakeEpoch{ref, by, "first"}, CommitEpoch{Host: ref, By: by, Base: base})
}

// cleanUp does all of a host's duties.
func (l *ledger) cleanUp(ref HostRef) *ledger {
	l.t.Helper()
	for _, duty := range l.host(ref).Duties {
		l.do(DutyDone{ref, duty})
	}
	return l
}

func (l *ledger) parked(ref HostRef, purge bool) *ledger {
	l.t.Helper()
	l.do(BeginDelete{Host: ref, ID: "d", Purge: purge})
	return l.do(Park{ref, l.evidence(ref)})
}

func (l *ledger) deleted(ref HostRef, purge bool) *ledger { return l.parked(ref, purge).cleanUp(ref) }
func (l *ledger) remove(ref HostRef) *ledger              { return l.deleted(ref, false) }

// spread has n1 and n2 in the region east, n3 and n4 in west, and data in the host second, which n1 holds.
func spread(t *testing.T) *ledger {
	return deployed(t).woken(second).join("n2", "east").join("n3", "west").join("n4", "west")
}

func (l *ledger) fence(node string) *ledger {
	l.t.Helper()
	return l.do(FenceNode{Node: l.by(node), Reason: ByOperator})
}

func (l *ledger) lose(node string) *ledger {
	l.t.Helper()
	return l.fence(node).do(VerifyFence{l.by(node)})
}

// silence lets enough ticks pass without the given nodes for them to count as down.
func (l *ledger) silence(nodes ...string) *ledger {
	l.t.Helper()
	for range silentTicks + 1 {
		renew := Renew{Tick: l.Meta().Ticks + 1}
		for node := range l.Nodes() {
			if !slices.Contains(nodes, node.Name) {
				renew.Renewals = append(renew.Renewals, Renewal{By: node.Holder()})
			}
		}
		l.do(renew)
	}
	return l
}

// shows checks a host's holder, region, source and transition, as in "n1 east 1.1 moving".
func (l *ledger) shows(ref HostRef, want string) *ledger {
	l.t.Helper()
	c := l.host(ref)
	got := fmt.Sprint(c.Holder.Node, " ", c.Region, " ", c.Source)
	if c.Transition != nil {
		got += " " + c.Transition.Kind()
	}
	if got != want {
		l.t.Fatalf("%s is %q, want %q", ref.Name, got, want)
	}
	return l
}

// owes checks a host's duties, each as in "clear east 1-2".
func (l *ledger) owes(ref HostRef, want ...string) *ledger {
	l.t.Helper()
	var got []string
	for _, d := range l.host(ref).Duties {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%s %s%s %d-%d", d.Kind, d.Node, d.Region, d.First, d.Last), " 0-0"))
	}
	if !slices.Equal(got, want) {
		l.t.Fatalf("%s is owed %q, want %q", ref.Name, got, want)
	}
	return l
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
