package state

import (
	"iter"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/claim"
)

// KeepsLosses is the number by which a node announces that it keeps records of lost nodes. The first
// release would stop at a snapshot with one, so none is made until every member has announced it.
const KeepsLosses = RolloutRules + 16

// The oldest losses are dropped beyond these counts. The first keeps a node that flaps from pushing out the others' losses.
const (
	lossesKeptPerNode = 8
	lossesKept        = 64
)

// LossEnd says how a loss has ended. It is empty while the node is still lost.
type LossEnd string

// The ends of a loss.
const (
	NodeReturned LossEnd = "returned"
	NodeRemoved  LossEnd = "removed"
)

// NodeLoss records the hosts that a node had when its fence was verified. It is for operators, and no decision reads it.
type NodeLoss struct {
	Node   claim.Holder
	Reason FenceReason
	At     time.Time
	// Hosts has the hosts' serials, in order. That takes 8 bytes a host, where a name would take several times more.
	Hosts []uint64
	// Awake is how many of them had processes at the node's last renewal.
	Awake int
	// Successors counts the hosts that other nodes have taken, in the order of the nodes' names.
	Successors []Successor
	End        LossEnd
	EndedAt    time.Time
}

// Successor counts the hosts that one node has taken from a lost one.
type Successor struct {
	Node  string
	Hosts int
}

// Takeover records where one host of a lost node went.
type Takeover struct {
	// Enrollment is that of the lost node.
	Enrollment uint64
	Host       HostRef
	App        string
	To         string
	At         time.Time
}

func lossKey(enrollment uint64) string { return numberKey(enrollment) + "/" }

func (t Takeover) key() string { return lossKey(t.Enrollment) + t.Host.Name }

func (l NodeLoss) had(c *claim.Claim) bool {
	_, found := slices.BinarySearch(l.Hosts, c.Serial)
	return found
}

// NodeLoss returns the record of an enrollment's loss.
func (s *State) NodeLoss(enrollment uint64) (NodeLoss, bool) {
	return s.losses.get(lossKey(enrollment))
}

// NodeLosses returns the losses that are kept, newest first.
func (s *State) NodeLosses() []NodeLoss {
	losses := slices.Collect(s.losses.all())
	slices.Reverse(losses)
	slices.SortStableFunc(losses, func(a, b NodeLoss) int { return b.At.Compare(a.At) })
	return losses
}

// Takeovers yields the hosts that other nodes took in a loss, and whose names sort after the given one.
func (s *State) Takeovers(loss NodeLoss, after string) iter.Seq[Takeover] {
	return func(yield func(Takeover) bool) {
		for takeover := range s.takeovers.from(lossKey(loss.Node.Enrollment) + after + "\x00") {
			if takeover.Enrollment != loss.Node.Enrollment || !yield(takeover) {
				return
			}
		}
	}
}

// Untaken yields the hosts that no node took in a loss, that still exist, and whose names sort after the given one.
func (s *State) Untaken(loss NodeLoss, after string) iter.Seq[*claim.Claim] {
	return func(yield func(*claim.Claim) bool) {
		for c := range s.Claims(after) {
			if s.untaken(loss, c) && !yield(c) {
				return
			}
		}
	}
}

func (s *State) untaken(loss NodeLoss, c *claim.Claim) bool {
	return loss.had(c) && !s.takeovers.has(lossKey(loss.Node.Enrollment)+c.Name)
}

// recordLoss notes the hosts of a node whose fence has just been verified. A shutdown is no loss.
func (tx *txn) recordLoss(node Node) {
	_, someLack := tx.memberWithout(KeepsLosses)
	count := tx.HostCountOn(node.Name)
	if someLack || count == 0 || node.Fence.Reason == ShutDown {
		return
	}
	loss := NodeLoss{Node: node.Holder(), Reason: node.Fence.Reason, At: tx.now, Hosts: make([]uint64, 0, count), Awake: min(node.Pulse.Awake, count)}
	for c := range tx.Claims("") {
		if c.Holder == loss.Node {
			loss.Hosts = append(loss.Hosts, c.Serial)
		}
	}
	slices.Sort(loss.Hosts)
	tx.makeRoomForLoss(node.Name)
	loss.restore(&tx.State)
}

func (tx *txn) makeRoomForLoss(node string) {
	all := tx.NodeLosses()
	own := slices.DeleteFunc(slices.Clone(all), func(loss NodeLoss) bool { return loss.Node.Node != node })
	switch {
	case len(own) >= lossesKeptPerNode:
		tx.dropLoss(own[len(own)-1])
	case len(all) >= lossesKept:
		tx.dropLoss(all[len(all)-1])
	}
}

func (tx *txn) dropLoss(loss NodeLoss) {
	takeovers := slices.Collect(tx.Takeovers(loss, ""))
	defer tx.takeovers.inPlace()()
	for _, takeover := range takeovers {
		tx.takeovers.remove(takeover.key())
	}
	tx.losses.remove(lossKey(loss.Node.Enrollment))
}

func (tx *txn) endLoss(node Node, end LossEnd) {
	if loss, kept := tx.NodeLoss(node.Enrollment); kept {
		loss.End, loss.EndedAt = end, tx.now
		loss.restore(&tx.State)
	}
}

// recordTakeover notes a change of a claim that gives a lost node's host to another node.
func (tx *txn) recordTakeover(before, after *claim.Claim) {
	to := after.Holder.Node
	if to == before.Holder.Node || to == "" {
		return
	}
	loss, found := tx.lossHolding(before)
	if !found {
		return
	}
	Takeover{Enrollment: loss.Node.Enrollment, Host: RefOf(after), App: after.App, To: to, At: tx.now}.restore(&tx.State)
	loss.Successors = slices.Clone(loss.Successors)
	i, known := slices.BinarySearchFunc(loss.Successors, to, func(s Successor, node string) int { return strings.Compare(s.Node, node) })
	if !known {
		loss.Successors = slices.Insert(loss.Successors, i, Successor{Node: to})
	}
	loss.Successors[i].Hosts++
	loss.restore(&tx.State)
}

// lossHolding returns the loss that a host has yet to get over. The hosts of a removed node have no holder.
func (s *State) lossHolding(c *claim.Claim) (NodeLoss, bool) {
	if c.Holder != (claim.Holder{}) {
		return s.NodeLoss(c.Holder.Enrollment)
	}
	for loss := range s.losses.all() {
		if loss.End == NodeRemoved && s.untaken(loss, c) {
			return loss, true
		}
	}
	return NodeLoss{}, false
}
