package state

import (
	"slices"

	"torpor/internal/core/access"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
)

// MaySay returns nil if a member may propose cmd. A control node may propose
// anything. Any other speaks only of itself and, as a worker, of its own
// claims; to create a host it must act for a caller who may, whose grant is onBehalf.
func (s *State) MaySay(node Node, onBehalf access.Grant, cmd Command) error {
	if node.Is(Control) || s.speaksFor(node, onBehalf, cmd) {
		return nil
	}
	return fault.New(fault.Forbidden, "node %s is not a control node, and may speak only for itself and its own hosts", node.Name)
}

func (s *State) speaksFor(node Node, onBehalf access.Grant, cmd Command) bool {
	// The claim itself refuses an enrollment that is not its holder.
	itself := func(by claim.Holder) bool { return by.Node == node.Name }
	isHolder := func(ref HostRef) bool {
		c, err := s.Find(ref)
		return err == nil && itself(c.Holder)
	}
	creates := func(app string) bool { return node.Is(Worker) && onBehalf.Allows(access.Import, app) == nil }
	switch cmd := cmd.(type) {
	case Want:
		return true
	case Announce:
		return itself(cmd.By)
	case Leave:
		return itself(cmd.By)
	case Reenroll:
		return itself(cmd.By)
	case FenceNode:
		return itself(cmd.Node)
	case VerifyFence:
		return itself(cmd.Node)
	case MarkGood:
		return itself(cmd.By)
	case BeginTrial:
		return itself(cmd.By)
	case AdmitTrial:
		return itself(cmd.By)
	case PassTrial:
		return itself(cmd.By)
	case FailTrial:
		return itself(cmd.By)
	case TakeEpoch:
		return itself(cmd.By)
	case CommitEpoch:
		return itself(cmd.By)
	case NoteSaved:
		return itself(cmd.By)
	case Install:
		return itself(cmd.By)
	case CommitMove:
		return itself(cmd.By)
	case BeginCall:
		return itself(cmd.By)
	case EndCall:
		return len(cmd.Call.Run) > 0 && isHolder(cmd.Call.Host)
	case BeginRestore:
		return isHolder(cmd.Host)
	case AbortTrial:
		return isHolder(cmd.Host)
	case SetStandby:
		return isHolder(cmd.Host)
	case NoteCalls:
		return node.Is(Worker) && !slices.ContainsFunc(cmd.Entries, func(e AuditEntry) bool { return e.Node != node.Name })
	case Reserve:
		return creates(cmd.Remains.App) && !s.Claimed(cmd.Remains.Host.Incarnation)
	case CreateHost:
		return creates(cmd.App) && !s.Claimed(cmd.Host.Incarnation)
	}
	return false
}
