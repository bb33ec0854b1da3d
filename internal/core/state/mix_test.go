package state

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"torpor/internal/core/beta"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
	"torpor/internal/core/upkeep"
)

// mix plays operators, the watchdog, schedulers and holders against one state.
type mix struct {
	*ledger
	dice *rand.Rand
	// calm is set once nothing fails any more.
	calm bool
	log  []Command
	// seen collects the blockers, and the kinds of source that had their turn.
	seen map[string]bool
}

func oneOf[T any](m *mix, from ...T) T { return from[m.dice.IntN(len(from))] }

func (m *mix) mishap() bool { return !m.calm && m.dice.IntN(8) == 0 }

// fresh returns an id that sorts after all earlier ones, and after "old".
func (m *mix) fresh() string { return fmt.Sprintf("v%05d", m.Meta().Index) }

// offer applies a command that may be refused, and checks the state.
func (m *mix) offer(cmd Command) bool {
	next, _, err := m.Apply(m.Meta().Index+1, ledgerTime.Add(time.Duration(m.Meta().Index)), cmd)
	if err == nil {
		m.log = append(m.log, cmd)
	}
	m.State = next
	if fault.CodeOf(err) == fault.Internal {
		m.t.Fatal(err)
	}
	for c := range m.Claims("") {
		if err := cmp.Or(checkTurns(m.OperationsOn(c), m.decideAndNote), checkData(c, m.Start(c, true))); err != nil {
			m.t.Fatalf("%s: %v after\n%s", c.Name, err, m.history())
		}
	}
	return err == nil
}

func (m *mix) history() (lines []string) {
	for _, cmd := range m.log {
		lines = append(lines, fmt.Sprintf("%T%+[1]v\n", cmd))
	}
	return lines
}

func (m *mix) decideAndNote(op queue.Operation) queue.Decision {
	d := m.Decider()(op)
	if d.Blocker != nil {
		m.seen[d.Blocker.Code] = true
	}
	return d
}

func (m *mix) meddle(ref HostRef) {
	app, id, way := m.app(), m.fresh(), oneOf(m, claim.IfUnchanged, claim.KeepData, claim.WithData)
	policy := Maintenance{Policy: upkeep.Default, Revision: m.Maintenance().Revision + 1}
	p := &policy.Policy
	p.Enabled, p.Updates, p.Concurrency, p.Budget = oneOf(m, true, true, false), oneOf(m, true, false), oneOf(m, 1, 4), oneOf(m, 1, 3)
	p.Health, p.Drift = oneOf(m, upkeep.On, upkeep.InWindow, upkeep.Off), oneOf(m, upkeep.On, upkeep.Off)
	if m.mishap() {
		windowed(p)
	}
	newBeta := startBeta(id, id, slices.Compact([]HostRef{ref, oneOf(m, ref, second)})...)
	newBeta.Plan = oneOf(m, beta.Plan{}, beta.Plan{Soak: 3})
	op := oneOf(m, append(slices.Collect(m.LiveOperations()), queue.Operation{})...)
	tolerant := deploy(id, id, HostRef{})
	tolerant.Build.Config.Rollout.Tolerate = 1
	withdrawn, _, _ := m.RollbackBuilds(app)
	failure, _ := app.LatestFailure(app.Rollout.Build)
	m.offer(oneOf[Command](m,
		oneOf[Command](m, RetryRollout{notes, id, failure.Build, failure.Attempt}, RetryHost{ref, claim.Permit{Build: failure.Build, Attempt: failure.Attempt}, id}),
		newBeta, newBeta, PauseBeta{notes, app.Beta.ID, oneOf(m, true, false)}, PromoteBeta{notes, app.Beta.ID, id}, CancelBeta{notes, app.Beta.ID, way},
		deploy(id, id, HostRef{}), tolerant, PauseRollout{notes, m.mishap()},
		oneOf[Command](m, Rollback{notes, id, withdrawn, way}, SetEnv{ID: id, App: notes, Set: []claim.Variable{{Name: "A", Value: id}}}),
		HoldHost{ref, oneOf(m, claim.Once, claim.EveryRollout)}, ReleaseHost{Host: ref, ForGood: m.mishap()},
		unhealthy(ref), OpenIncident{ref, upkeep.Drift}, CloseIncident{op.ID}, EndOperation{ID: op.ID, State: queue.Cancelled, Code: CalledOff},
		Maintain{Hosts: []HostRef{ref, second}, Action: oneOf(m, queue.Restart, queue.Swap), Job: oneOf(m, upkeep.ByHand, upkeep.Periodic, upkeep.Update)},
		SetMaintenance{policy}, NoteWindow{policy.Revision - 1, ledgerTime.Add(oneOf(m, 0, time.Hour))},
		restart(ref), Enqueue{Host: ref, Action: oneOf(m, queue.Start, queue.Start, queue.Start, queue.Start, queue.Stop, queue.Stop, queue.Destroy)},
		Renew{Tick: m.Meta().Ticks + 1, Renewals: []Renewal{{By: m.by("n1"), Full: oneOf(m, true, false)}}},
	))
}

// schedule takes the rollout and the beta one step on, as if every host were awake.
func (m *mix) schedule() {
	app := m.app()
	r := app.Rollout
	var awake []*claim.Claim
	for c := range m.Claims("") {
		if r.Spreading() && !m.HasStep(app, c) && (c.Base() != r.Build || r.Phase == rollout.Trying) {
			awake = append(awake, c)
		}
	}
	build, known := m.Build(r.Build)
	risky := func(c *claim.Claim) bool { return known && HasOwnRisk(c, build) }
	step, plan := r.Next(nil, awake, m.Claims(""), app.Parks, risky), PlanRollout{App: notes, Rollout: r.ID}
	for _, c := range step.Swaps {
		plan.Swaps = append(plan.Swaps, RefOf(c))
	}
	if step.Canary != nil {
		plan.Canary = RefOf(step.Canary)
	}
	if r.Spreading() && (step.Canary != nil || plan.Swaps != nil || !r.Planned) {
		m.offer(plan)
	} else {
		m.offer(FinishRollout{notes, r.ID, r.Phase})
	}
	m.offer(JudgeBeta{App: notes, Beta: app.Beta.ID})
}

// work returns the next thing that a host's holder, or the driver of its operation, has to report.
func (m *mix) work(c *claim.Claim) Command {
	ref, start, app := RefOf(c), m.Start(c, true), m.app()
	_, restoring := c.Transition.(claim.Restoring)
	_, deleting := c.Transition.(claim.Deleting)
	switch t := c.Trial; {
	case deleting:
		return Park{ref, m.evidence(ref)}
	case c.Leaving():
		return DutyDone{ref, c.Duties[m.dice.IntN(len(c.Duties))]}
	case restoring && c.Attempt == c.Source.Epoch:
		return TakeEpoch{ref, c.Holder, m.fresh()}
	case restoring:
		return CommitEpoch{Host: ref, By: c.Holder, Base: claim.Position{Epoch: c.Attempt, Round: 1}, Replaces: c.Source.Epoch, Restore: c.TransitionFence().Owner}
	case t != nil && m.mishap():
		return FailTrial{Host: ref, By: c.Holder, ID: t.ID, Finding: claim.Finding{Revertible: oneOf(m, true, false)}, Reason: "exited"}
	case t.Admitted():
		return PassTrial{ref, c.Holder, t.ID}
	case t != nil:
		return AdmitTrial{ref, c.Holder, t.ID, base}
	case c.Return != "":
		return Revert{m.fresh(), []Return{{ref, c.Return, c.Return}}}
	}
	for _, op := range m.OperationsOn(c) {
		if !op.Started() {
			continue
		}
		for _, source := range op.Sources {
			m.seen[string(source.Kind)] = true
		}
		switch {
		case m.mishap():
			return EndOperation{ID: op.ID, State: oneOf(m, queue.Failed, queue.Waiting, queue.Waiting, queue.AwaitingHealth), Code: "node-error"}
		case op.Action == queue.Swap && start.Trial:
			return m.beginning(ref)
		case !app.Aim(op).IsZero() && c.Good != app.Aim(op):
			return EndOperation{ID: op.ID, State: queue.Cancelled}
		}
		return EndOperation{ID: op.ID, State: queue.Done}
	}
	return NoteEmpty{notes, app.Beta.ID, c.Incarnation}
}

func (m *mix) play() {
	hosts := slices.Collect(m.Claims(""))
	if len(hosts) == 0 {
		return
	}
	switch c, n := oneOf(m, hosts...), m.dice.IntN(10); {
	case n < 3:
		m.meddle(RefOf(c))
	case n < 4:
		m.schedule()
	case n < 6:
		m.offer(Advance{})
	default:
		m.offer(m.work(c))
	}
}

// lifts holds what an operator does so that nothing is kept back.
var lifts = map[string]func(*mix){
	"holds": func(m *mix) {
		for c := range m.Claims("") {
			m.offer(ReleaseHost{Host: RefOf(c), ForGood: true})
		}
	},
	"pause":    func(m *mix) { m.offer(PauseRollout{notes, false}) },
	"capacity": func(m *mix) { m.full(false) },
	"policy":   func(m *mix) { m.policy(func(p *upkeep.Policy) { *p = upkeep.Default; p.Updates = true }) },
	"beta": func(m *mix) {
		b := m.app().Beta
		m.offer(PauseBeta{notes, b.ID, false})
		if b.Phase == beta.Ready && !m.offer(PromoteBeta{notes, b.ID, m.fresh()}) {
			m.offer(CancelBeta{notes, b.ID, claim.IfUnchanged})
		}
	},
}

// drains lifts all but one kind of hold, and reports whether the queue, the rollout and the beta then come to an end.
func (m *mix) drains(but string) bool {
	m.calm = true
	for range 60 {
		for _, name := range slices.Sorted(maps.Keys(lifts)) {
			if name != but {
				lifts[name](m)
			}
		}
		m.schedule()
		m.offer(Advance{})
		for c := range m.Claims("") {
			m.offer(m.work(c))
		}
		if len(m.RollingOut()) == 0 && m.liveOperations.len() == 0 {
			return true
		}
	}
	return false
}
