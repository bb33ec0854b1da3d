package simulation

import (
	"errors"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lease"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
)

// This file mirrors nodes.Member and leaseguard.Lease.

type nodeLease struct {
	holder claim.Holder
	leases lease.Leases
	ended  bool
}

func (n *node) leaseValid(r *nodeLease) bool { return !r.ended && n.clock() < r.leases.Until() }

func (t *task) awaitLease(r *nodeLease, limit time.Duration) error {
	if err := t.await(limit, func() bool { return r.ended || t.leaseValid(r) }); err != nil || !r.ended {
		return err
	}
	return errFenced
}

func (t *task) witness(r *nodeLease) error {
	if r.ended {
		return errFenced
	}
	asked := t.clock()
	err := t.unfenced(r.holder.Enrollment)
	if errors.Is(err, errFenced) {
		r.ended = true
	} else if err == nil {
		r.leases = r.leases.Witnessed(asked)
	}
	return err
}

// runMember is a daemon's main task.
func (t *task) runMember() {
	defer t.while(func() bool { return !t.retired })()
	for t.wanted() {
		if t.enroll() != nil {
			t.sleep(time.Second)
			continue
		}
		r := t.lease
		stands := func() bool { return !t.retired && !r.ended && t.state().Standing(r.holder) }
		t.spawn(stands, func(t *task) { t.renew(r) })
		t.spawn(stands, func(t *task) { t.watchMarker(r) })
		t.notice()
		t.survey()
		if t.await(forever, func() bool { return !stands() }) == nil && !t.retired {
			r.ended = true
			t.notice()
		}
	}
}

func (t *task) enroll() error {
	if err := t.sync(); err != nil {
		return err
	}
	if t.lease != nil && t.state().Standing(t.lease.holder) {
		t.fail("%s found a marker for an enrollment that has no fence", t.name)
	}
	self, _ := t.state().Node(t.name)
	if self.Fence.Phase != "" {
		if err := t.verifyOwnFence(self.Holder()); err != nil {
			return err
		}
		if err := t.propose(state.Reenroll{By: self.Holder()}); err != nil {
			return err
		}
		self, _ = t.state().Node(t.name)
	}
	if !self.Active {
		if err := t.store(func(b *bucket) { b.present[self.Enrollment] = true }); err != nil {
			return err
		}
	}
	if err := t.unfenced(self.Enrollment); err != nil {
		return err
	}
	if err := t.propose(state.Announce{By: self.Holder(), Profile: state.Profile{Capacity: 10}}); err != nil {
		return err
	}
	t.lease = &nodeLease{holder: self.Holder()}
	return nil
}

func (t *task) verifyOwnFence(self claim.Holder) error {
	if err := t.mark(self); err != nil {
		return err
	}
	return t.propose(state.VerifyFence{Node: self})
}

func (t *task) renew(r *nodeLease) {
	for t.wanted() {
		renewal := state.Renewal{By: r.holder, StoreDown: t.storeFailing != 0 && t.now-t.storeFailing > 2*time.Second}
		asked, index, err := t.clock(), uint64(0), errNoQuorum
		if t.leader != nil {
			index, err = call(t, t.leader.node, lease.Raft, func(leader *task) (uint64, error) { return leader.serveRenewal(renewal) })
		}
		if err != nil || t.reach(index, lease.Raft) != nil {
			t.sleep(lease.Tick / 4)
		} else if t.state().Standing(r.holder) {
			r.leases = r.leases.Renewed(asked)
		}
	}
}

func (t *task) watchMarker(r *nodeLease) {
	for t.sleep(lease.WitnessEvery) {
		if r.leases.NeedsWitness(t.clock()) || t.storeFailing != 0 {
			t.spawn(t.wanted, func(t *task) { _ = t.witness(r) }) // the lease keeps the outcome
		}
	}
}

// retire mirrors the daemon's shutdown.
func (t *task) retire() {
	self, _ := t.state().Node(t.name)
	_, leaving := t.state().Replacement(self)
	leaving = leaving && t.propose(state.Leave{By: t.lease.holder}) == nil
	if t.leader == t.daemon {
		t.depose()
	}
	t.closing = true
	for _, h := range t.hosts {
		if t.actorOf(h).resumed && t.ask(h, lifecycle.Asked{Goal: lifecycle.Sleep}, nil).Err != nil {
			return
		}
	}
	t.retired = true
	if !leaving {
		return
	}
	t.lease.ended = true
	if t.propose(state.FenceNode{Node: t.lease.holder, Reason: state.ShutDown}) == nil && t.verifyOwnFence(t.lease.holder) == nil {
		t.tally["resignations"]++
	}
}
