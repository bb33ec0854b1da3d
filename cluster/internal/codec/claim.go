package codec

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

func claimTo(c *claim.Claim) *pb.Claim {
	return &pb.Claim{
		Name: c.Name, App: c.App, Incarnation: c.Incarnation, Serial: c.Serial, Version: c.Version,
		Region: c.Region, Holder: holderTo(c.Holder), Good: c.Good, Stopped: c.Stopped, Fence: fenceTo(c.Fence),
		Transition: transitionTo(c.Transition), CreateKey: c.CreateKey, CreatedAt: timeTo(c.CreatedAt),
		Source: positionTo(c.Source), Attempt: c.Attempt, AttemptId: c.AttemptID, RestoreFailure: []byte(c.RestoreFailure),
	}
}

func claimFrom(m *pb.Claim) *claim.Claim {
	return &claim.Claim{
		Name: m.Name, App: m.App, Incarnation: m.Incarnation, Serial: m.Serial, Version: m.Version,
		Region: m.Region, Holder: holderFrom(m.Holder), Good: m.Good, Stopped: m.Stopped, Fence: fenceFrom(m.Fence),
		Transition: transitionFrom(m.Transition), CreateKey: m.CreateKey, CreatedAt: timeFrom(m.CreatedAt),
		Source: positionFrom(m.Source), Attempt: m.Attempt, AttemptID: m.AttemptId, RestoreFailure: string(m.RestoreFailure),
	}
}

func transitionTo(c claim.Transition) *pb.Transition {
	if c == nil {
		return nil
	}
	m := &pb.Transition{Id: c.Fence().Owner, Since: c.Fence().Generation}
	switch c := c.(type) {
	case claim.Swapping:
		m.Kind = &pb.Transition_Swapping_{Swapping: &pb.Transition_Swapping{Build: c.Build}}
	case claim.Deleting:
		m.Kind = &pb.Transition_Deleting_{Deleting: &pb.Transition_Deleting{Purge: c.Purge}}
	case claim.Restoring:
		m.Kind = &pb.Transition_Restoring_{Restoring: &pb.Transition_Restoring{Point: positionTo(c.Point)}}
	case claim.Parking:
		m.Kind = &pb.Transition_Parking_{Parking: &pb.Transition_Parking{Purge: c.Purge, Duties: c.Duties}}
	}
	return m
}

func transitionFrom(m *pb.Transition) claim.Transition {
	slot := claim.Slot{ID: m.GetId(), Since: m.GetSince()}
	switch k := m.GetKind().(type) {
	case *pb.Transition_Swapping_:
		return claim.Swapping{Slot: slot, Build: k.Swapping.Build}
	case *pb.Transition_Deleting_:
		return claim.Deleting{Slot: slot, Purge: k.Deleting.Purge}
	case *pb.Transition_Restoring_:
		return claim.Restoring{Slot: slot, Point: positionFrom(k.Restoring.Point)}
	case *pb.Transition_Parking_:
		return claim.Parking{Slot: slot, Purge: k.Parking.Purge, Duties: k.Parking.Duties}
	}
	return nil
}

func refTo(c state.HostRef) *pb.HostRef { return &pb.HostRef{Name: c.Name, Incarnation: c.Incarnation} }

func refFrom(m *pb.HostRef) state.HostRef {
	return state.HostRef{Name: m.GetName(), Incarnation: m.GetIncarnation()}
}

func holderTo(c claim.Holder) *pb.Holder { return &pb.Holder{Node: c.Node, Enrollment: c.Enrollment} }

func holderFrom(m *pb.Holder) claim.Holder {
	return claim.Holder{Node: m.GetNode(), Enrollment: m.GetEnrollment()}
}

func fenceTo(c claim.Fence) *pb.Fence { return &pb.Fence{Generation: c.Generation, Owner: c.Owner} }

func fenceFrom(m *pb.Fence) claim.Fence {
	return claim.Fence{Generation: m.GetGeneration(), Owner: m.GetOwner()}
}

func stopTo(c claim.Stop) *pb.Stop { return &pb.Stop{By: holderTo(c.By), Fence: fenceTo(c.Fence)} }

func stopFrom(m *pb.Stop) claim.Stop {
	return claim.Stop{By: holderFrom(m.GetBy()), Fence: fenceFrom(m.GetFence())}
}
