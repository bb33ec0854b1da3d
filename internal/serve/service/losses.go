package service

import (
	"cmp"
	"context"
	"iter"
	"strconv"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// pastMoved begins the cursor of a page that has got past the hosts that moved. No hostname has it.
const pastMoved = "~"

// NodeLoss implements api.Backend.
func (s *Service) NodeLoss(_ context.Context, id, after string, limit int) (wire.LossPage, error) {
	now := s.Cluster.State()
	enrollment, _ := strconv.ParseUint(id, 10, 64) // zero names no loss
	loss, kept := now.NodeLoss(enrollment)
	if !kept {
		return wire.LossPage{}, fault.New(fault.NotFound, "no loss with the id %.40q is kept; see: torpor node losses", id)
	}
	page := wire.LossPage{Loss: lossView(loss)}
	for cursor, host := range lostHosts(now, loss, after) {
		if len(page.Hosts) == limit {
			page.Next = after
			break
		}
		page.Hosts, after = append(page.Hosts, host), cursor
	}
	return page, nil
}

// lostHosts yields each host with its cursor. Those that moved come first, since they were in use, and may be few among many sleepers.
func lostHosts(now *state.State, loss state.NodeLoss, cursor string) iter.Seq2[string, wire.LostHost] {
	return func(yield func(string, wire.LostHost) bool) {
		after, past := strings.CutPrefix(cursor, pastMoved)
		if !past {
			for takeover := range now.Takeovers(loss, after) {
				if !yield(takeover.Host.Name, movedView(now, takeover)) {
					return
				}
			}
			after = ""
		}
		for c := range now.Untaken(loss, after) {
			view := lostHostView(c.Name, c.App, wire.HostWaiting)
			view.Node = c.Holder.Node
			if loss.End == state.NodeReturned {
				view.Outcome, view.To, view.At = wire.HostReturned, loss.Node.Node, optional(loss.EndedAt.UTC())
			}
			if !yield(pastMoved+c.Name, view) {
				return
			}
		}
	}
}

func lostHostView(name, app, outcome string) wire.LostHost {
	return wire.LostHost{Name: name, Account: names.AccountOf(app), App: names.ShortApp(app), Outcome: outcome}
}

func movedView(now *state.State, takeover state.Takeover) wire.LostHost {
	view := lostHostView(takeover.Host.Name, takeover.App, wire.HostMoved)
	view.To, view.At = takeover.To, optional(takeover.At.UTC())
	if c, err := now.Find(takeover.Host); err == nil {
		view.Node = c.Holder.Node
	} else {
		view.Deleted = true
	}
	return view
}

func lossView(loss state.NodeLoss) wire.NodeLoss {
	view := wire.NodeLoss{
		ID: loss.Node.Enrollment, Node: loss.Node.Node, Reason: string(loss.Reason), At: loss.At.UTC(),
		State: cmp.Or(string(loss.End), "lost"), EndedAt: optional(loss.EndedAt.UTC()),
		Hosts: len(loss.Hosts), Awake: loss.Awake, MovedTo: map[string]int{},
	}
	for _, successor := range loss.Successors {
		view.Moved += successor.Hosts
		view.MovedTo[successor.Node] = successor.Hosts
	}
	return view
}
