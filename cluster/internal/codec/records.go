package codec

import (
	"time"

	"google.golang.org/protobuf/proto"

	"torpor/internal/core/config"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

func record[C state.Record, M proto.Message](encode func(C) M, decode func(M) C) kind[state.Record] {
	return pair[state.Record](encode, decode)
}

var records = []kind[state.Record]{
	record(func(h state.Host) *pb.Claim { return claimTo(h.Claim) }, func(m *pb.Claim) state.Host { return state.Host{Claim: claimFrom(m)} }),
	record(
		func(c state.Meta) *pb.Meta { return &pb.Meta{Index: c.Index, ClusterId: c.ClusterID, Serial: c.Serial} },
		func(m *pb.Meta) state.Meta {
			return state.Meta{Index: m.Index, ClusterID: m.ClusterId, Serial: m.Serial}
		}),
	record(
		func(c state.Node) *pb.Node {
			return &pb.Node{Name: c.Name, Id: c.ID, Region: c.Region, Enrollment: c.Enrollment}
		},
		func(m *pb.Node) state.Node {
			return state.Node{Name: m.Name, ID: m.Id, Region: m.Region, Enrollment: m.Enrollment}
		}),
	record(tokenTo, tokenFrom),
	record(regionTo, regionFrom),
	record(remainsTo, remainsFrom),
	record(
		func(c state.App) *pb.App {
			return &pb.App{Name: c.Name, Build: c.Build, Builds: c.Builds, Rollout: rolloutTo(c.Rollout), CreatedAt: timeTo(c.CreatedAt)}
		},
		func(m *pb.App) state.App {
			return state.App{Name: m.Name, Build: m.Build, Builds: m.Builds, Rollout: rolloutFrom(m.Rollout), CreatedAt: timeFrom(m.CreatedAt)}
		}),
	record(buildTo, buildFrom),
}

func tokenTo(c state.Token) *pb.Token   { return &pb.Token{Name: c.Name, Hash: c.Hash} }
func tokenFrom(m *pb.Token) state.Token { return state.Token{Name: m.GetName(), Hash: m.GetHash()} }

func rolloutTo(c rollout.Rollout) *pb.Rollout {
	return &pb.Rollout{
		Id: c.ID, Build: c.Build, Phase: string(c.Phase), Swapped: int64(c.Swapped), NewHost: c.NewHost,
		StartedAt: timeTo(c.StartedAt), FailedOn: c.FailedOn, Reason: c.Reason, Message: []byte(c.Message),
	}
}

func rolloutFrom(m *pb.Rollout) rollout.Rollout {
	return rollout.Rollout{
		ID: m.GetId(), Build: m.GetBuild(), Phase: rollout.Phase(m.GetPhase()), Swapped: int(m.GetSwapped()), NewHost: m.GetNewHost(),
		StartedAt: timeFrom(m.GetStartedAt()), FailedOn: m.GetFailedOn(), Reason: m.GetReason(), Message: string(m.GetMessage()),
	}
}

func buildTo(c *state.Build) *pb.Build {
	return &pb.Build{Id: c.ID, Config: configTo(c.Config), Files: int64(c.Files), Bytes: c.Bytes}
}

func buildFrom(m *pb.Build) *state.Build {
	return &state.Build{ID: m.GetId(), Config: configFrom(m.GetConfig()), Files: int(m.GetFiles()), Bytes: m.GetBytes()}
}

func configTo(c config.Config) *pb.Config {
	return &pb.Config{
		Name: c.Name, Run: c.Run, Health: c.Health, Listen: string(c.Listen),
		Idle: int64(c.Idle), Freeze: int64(c.Freeze), StartTimeout: int64(c.StartTimeout), StopTimeout: int64(c.StopTimeout),
		Durability: string(c.Durability), Sidecar: c.Sidecar, Init: c.Init, Migrate: c.Migrate, QuietPaths: c.QuietPaths, Env: c.Env,
		Exclude: c.Data.Exclude, Untouched: c.Data.Untouched, Retention: int64(c.Data.Retention), Memory: c.Limits.Memory,
		Swap: string(c.Rollout.Swap), Settle: int64(c.Rollout.Settle), Concurrency: int64(c.Rollout.Concurrency),
		Schedules: mapped(c.Schedules, func(s config.Schedule) *pb.Config_Schedule { return &pb.Config_Schedule{Cron: s.Cron, Path: s.Path} }),
	}
}

func configFrom(m *pb.Config) config.Config {
	return config.Config{
		Name: m.GetName(), Run: m.GetRun(), Health: m.GetHealth(), Listen: config.Listen(m.GetListen()),
		Idle: time.Duration(m.GetIdle()), Freeze: time.Duration(m.GetFreeze()),
		StartTimeout: time.Duration(m.GetStartTimeout()), StopTimeout: time.Duration(m.GetStopTimeout()),
		Durability: config.Durability(m.GetDurability()), Sidecar: m.GetSidecar(), Init: m.GetInit(), Migrate: m.GetMigrate(),
		QuietPaths: m.GetQuietPaths(), Env: m.GetEnv(),
		Data:      config.Data{Exclude: m.GetExclude(), Untouched: m.GetUntouched(), Retention: time.Duration(m.GetRetention())},
		Limits:    config.Limits{Memory: m.GetMemory()},
		Rollout:   config.Rollout{Swap: config.Swap(m.GetSwap()), Settle: time.Duration(m.GetSettle()), Concurrency: int(m.GetConcurrency())},
		Schedules: mapped(m.GetSchedules(), func(s *pb.Config_Schedule) config.Schedule { return config.Schedule{Cron: s.Cron, Path: s.Path} }),
	}
}
