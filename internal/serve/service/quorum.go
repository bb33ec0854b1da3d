package service

import (
	"context"
	"fmt"
	"strings"

	"torpor/actors/router"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// checkQuorum reports whether there is a quorum. Without one, it also says by id which members answer.
func (s *Service) checkQuorum(ctx context.Context) (answers map[string]bool, quorum bool) {
	if s.Cluster.Leader() != "" {
		return nil, true
	}
	answers, _ = s.Cluster.Reachable(ctx) // it fails only once the caller has left
	// An election may have ended meanwhile.
	return answers, s.Cluster.Leader() != ""
}

// withAnswer corrects a view by whether the node answers now, since without a quorum the log notices no node's end.
func withAnswer(view wire.Member, node state.Node, answers bool) wire.Member {
	view.Answers = &answers
	if !answers && node.Fence.Phase == "" {
		view.State = router.Unreachable
	}
	return view
}

// noQuorumView takes members that have been through withAnswer.
func noQuorumView(members []wire.Member) *wire.NoQuorum {
	view, voters := new(wire.NoQuorum), 0
	for _, member := range members {
		if member.Voter {
			voters++
		}
		if member.Voter && !*member.Answers {
			view.Start = append(view.Start, member.Name)
		}
	}
	answering := voters - len(view.Start)
	view.Needed = max(0, voters/2+1-answering)
	const orMend = ", or mend the network if it is at fault."
	switch view.Needed {
	case 0:
		view.Advice = "Enough control nodes answer, but this node hears from no leader. If that lasts, check the network between them."
	case len(view.Start):
		view.Advice = "Start " + joinNames(view.Start) + orMend
	default:
		view.Advice = fmt.Sprintf("Start at least %d of %s%s", view.Needed, joinNames(view.Start), orMend)
	}
	return view
}

func joinNames(names []string) string {
	last := len(names) - 1
	if last < 1 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}
