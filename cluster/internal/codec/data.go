package codec

import (
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

var dataCommands = []kind[state.Command]{
	command(
		func(c state.AddRegion) *pb.AddRegion { return &pb.AddRegion{Region: regionTo(c.Region)} },
		func(m *pb.AddRegion) state.AddRegion { return state.AddRegion{Region: regionFrom(m.Region)} }),
	command(
		func(c state.Reserve) *pb.Reserve { return &pb.Reserve{Remains: remainsTo(c.Remains)} },
		func(m *pb.Reserve) state.Reserve { return state.Reserve{Remains: remainsFrom(m.Remains)} }),
	command(
		func(c state.Forget) *pb.Forget { return &pb.Forget{Incarnation: c.Incarnation} },
		func(m *pb.Forget) state.Forget { return state.Forget{Incarnation: m.Incarnation} }),
	command(
		func(c state.TakeEpoch) *pb.TakeEpoch {
			return &pb.TakeEpoch{Host: refTo(c.Host), By: holderTo(c.By), Id: c.ID}
		},
		func(m *pb.TakeEpoch) state.TakeEpoch {
			return state.TakeEpoch{Host: refFrom(m.Host), By: holderFrom(m.By), ID: m.Id}
		}),
	command(
		func(c state.CommitEpoch) *pb.CommitEpoch {
			return &pb.CommitEpoch{Host: refTo(c.Host), By: holderTo(c.By), Base: positionTo(c.Base), Replaces: c.Replaces, Restore: c.Restore}
		},
		func(m *pb.CommitEpoch) state.CommitEpoch {
			return state.CommitEpoch{Host: refFrom(m.Host), By: holderFrom(m.By), Base: positionFrom(m.Base), Replaces: m.Replaces, Restore: m.Restore}
		}),
	command(
		func(c state.NoteSaved) *pb.NoteSaved {
			return &pb.NoteSaved{By: holderTo(c.By), Saved: mapped(c.Saved, func(s state.Saved) *pb.NoteSaved_Saved {
				return &pb.NoteSaved_Saved{Host: refTo(s.Host), At: positionTo(s.At)}
			})}
		},
		func(m *pb.NoteSaved) state.NoteSaved {
			return state.NoteSaved{By: holderFrom(m.By), Saved: mapped(m.Saved, func(s *pb.NoteSaved_Saved) state.Saved {
				return state.Saved{Host: refFrom(s.Host), At: positionFrom(s.At)}
			})}
		}),
	command(
		func(c state.BeginRestore) *pb.BeginRestore {
			return &pb.BeginRestore{Host: refTo(c.Host), Id: c.ID, Point: positionTo(c.Point)}
		},
		func(m *pb.BeginRestore) state.BeginRestore {
			return state.BeginRestore{Host: refFrom(m.Host), ID: m.Id, Point: positionFrom(m.Point)}
		}),
	command(
		func(c state.AbandonRestore) *pb.AbandonRestore {
			return &pb.AbandonRestore{Host: refTo(c.Host), Id: c.ID, Why: []byte(c.Why)}
		},
		func(m *pb.AbandonRestore) state.AbandonRestore {
			return state.AbandonRestore{Host: refFrom(m.Host), ID: m.Id, Why: string(m.Why)}
		}),
}

func positionTo(c claim.Position) *pb.Position { return &pb.Position{Epoch: c.Epoch, Round: c.Round} }

func positionFrom(m *pb.Position) claim.Position {
	return claim.Position{Epoch: m.GetEpoch(), Round: m.GetRound()}
}

func regionTo(c state.Region) *pb.Region { return &pb.Region{Name: c.Name, StoreId: c.StoreID} }

func regionFrom(m *pb.Region) state.Region {
	return state.Region{Name: m.GetName(), StoreID: m.GetStoreId()}
}

func remainsTo(c state.Remains) *pb.Remains {
	return &pb.Remains{Host: refTo(c.Host), App: c.App, Region: c.Region, Source: positionTo(c.Source), Until: timeTo(c.Until)}
}

func remainsFrom(m *pb.Remains) state.Remains {
	return state.Remains{
		Host: refFrom(m.GetHost()), App: m.GetApp(), Region: m.GetRegion(), Source: positionFrom(m.GetSource()), Until: timeFrom(m.GetUntil()),
	}
}
