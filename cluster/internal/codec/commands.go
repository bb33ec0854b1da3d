package codec

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

func command[C state.Command, M proto.Message](encode func(C) M, decode func(M) C) kind[state.Command] {
	return pair[state.Command](encode, decode)
}

var commands = slices.Concat(clusterCommands, appCommands, hostCommands, dataCommands)

var clusterCommands = []kind[state.Command]{
	command(
		func(c state.Found) *pb.Found { return &pb.Found{ClusterId: c.ClusterID} },
		func(m *pb.Found) state.Found { return state.Found{ClusterID: m.ClusterId} }),
	command(
		func(c state.Enroll) *pb.Enroll { return &pb.Enroll{Name: c.Name, Id: c.ID, Region: c.Region} },
		func(m *pb.Enroll) state.Enroll { return state.Enroll{Name: m.Name, ID: m.Id, Region: m.Region} }),
	command(
		func(c state.SetToken) *pb.SetToken { return &pb.SetToken{Token: tokenTo(c.Token)} },
		func(m *pb.SetToken) state.SetToken { return state.SetToken{Token: tokenFrom(m.Token)} }),
}

var appCommands = []kind[state.Command]{
	command(
		func(c state.Deploy) *pb.Deploy {
			return &pb.Deploy{Id: c.ID, Build: buildTo(&c.Build), First: refTo(c.First)}
		},
		func(m *pb.Deploy) state.Deploy {
			return state.Deploy{ID: m.Id, Build: *buildFrom(m.Build), First: refFrom(m.First)}
		}),
	command(
		func(c state.BeginSwap) *pb.BeginSwap { return &pb.BeginSwap{Host: refTo(c.Host), Rollout: c.Rollout} },
		func(m *pb.BeginSwap) state.BeginSwap {
			return state.BeginSwap{Host: refFrom(m.Host), Rollout: m.Rollout}
		}),
	command(
		func(c state.EndSwap) *pb.EndSwap {
			result := &pb.EndSwap_Result{Outcome: string(c.Result.Outcome), Reason: c.Result.Reason, Message: []byte(c.Result.Message)}
			return &pb.EndSwap{Host: refTo(c.Host), Rollout: c.Rollout, Result: result}
		},
		func(m *pb.EndSwap) state.EndSwap {
			result := rollout.Result{Outcome: rollout.Outcome(m.Result.GetOutcome()), Reason: m.Result.GetReason(), Message: string(m.Result.GetMessage())}
			return state.EndSwap{Host: refFrom(m.Host), Rollout: m.Rollout, Result: result}
		}),
	command(
		func(c state.FinishRollout) *pb.FinishRollout {
			return &pb.FinishRollout{App: c.App, Rollout: c.Rollout, From: string(c.From)}
		},
		func(m *pb.FinishRollout) state.FinishRollout {
			return state.FinishRollout{App: m.App, Rollout: m.Rollout, From: rollout.Phase(m.From)}
		}),
	command(
		func(c state.DeleteApp) *pb.DeleteApp { return &pb.DeleteApp{Name: c.Name} },
		func(m *pb.DeleteApp) state.DeleteApp { return state.DeleteApp{Name: m.Name} }),
}
