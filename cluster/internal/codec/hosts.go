package codec

import (
	"torpor/internal/core/state"
	pb "torpor/messages"
)

var hostCommands = []kind[state.Command]{
	command(
		func(c state.CreateHost) *pb.CreateHost {
			return &pb.CreateHost{Host: refTo(c.Host), App: c.App, Region: c.Region, Node: c.Node, Key: c.Key, Source: positionTo(c.Source)}
		},
		func(m *pb.CreateHost) state.CreateHost {
			return state.CreateHost{Host: refFrom(m.Host), App: m.App, Region: m.Region, Node: m.Node, Key: m.Key, Source: positionFrom(m.Source)}
		}),
	command(
		func(c state.SetStopped) *pb.SetStopped {
			return &pb.SetStopped{Host: refTo(c.Host), Stopped: c.Stopped}
		},
		func(m *pb.SetStopped) state.SetStopped {
			return state.SetStopped{Host: refFrom(m.Host), Stopped: m.Stopped}
		}),
	command(
		func(c state.MarkGood) *pb.MarkGood {
			return &pb.MarkGood{Host: refTo(c.Host), By: holderTo(c.By), Build: c.Build}
		},
		func(m *pb.MarkGood) state.MarkGood {
			return state.MarkGood{Host: refFrom(m.Host), By: holderFrom(m.By), Build: m.Build}
		}),
	command(
		func(c state.RaiseFence) *pb.RaiseFence {
			return &pb.RaiseFence{Host: refTo(c.Host), Fence: fenceTo(c.Fence), Exclusive: c.Exclusive}
		},
		func(m *pb.RaiseFence) state.RaiseFence {
			return state.RaiseFence{Host: refFrom(m.Host), Fence: fenceFrom(m.Fence), Exclusive: m.Exclusive}
		}),
	command(
		func(c state.LiftFence) *pb.LiftFence {
			return &pb.LiftFence{Host: refTo(c.Host), Fence: fenceTo(c.Fence)}
		},
		func(m *pb.LiftFence) state.LiftFence {
			return state.LiftFence{Host: refFrom(m.Host), Fence: fenceFrom(m.Fence)}
		}),
	command(
		func(c state.BeginDelete) *pb.BeginDelete {
			return &pb.BeginDelete{Host: refTo(c.Host), Id: c.ID, Purge: c.Purge, IfUnused: c.IfUnused}
		},
		func(m *pb.BeginDelete) state.BeginDelete {
			return state.BeginDelete{Host: refFrom(m.Host), ID: m.Id, Purge: m.Purge, IfUnused: m.IfUnused}
		}),
	command(
		func(c state.Park) *pb.Park { return &pb.Park{Host: refTo(c.Host), Stop: stopTo(c.Stop)} },
		func(m *pb.Park) state.Park { return state.Park{Host: refFrom(m.Host), Stop: stopFrom(m.Stop)} }),
	command(
		func(c state.DutyDone) *pb.DutyDone { return &pb.DutyDone{Host: refTo(c.Host), Id: c.ID, Node: c.Node} },
		func(m *pb.DutyDone) state.DutyDone {
			return state.DutyDone{Host: refFrom(m.Host), ID: m.Id, Node: m.Node}
		}),
}
