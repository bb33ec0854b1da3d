package codec

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"torpor/internal/core/access"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/queue"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
)

var roles = []string{state.Control, state.Worker}

func storeAt(name string) state.Store { return state.Store{ID: name, URL: "s3://" + name} }

func invite(hash string) state.Command {
	return state.AddInvite{Invite: state.Invite{Hash: hash, Roles: roles, Expires: noon.Add(time.Minute)}}
}

func enroll(name, id, region string) state.Command {
	return state.Enroll{Invite: "invite", Name: name, ID: id, Key: id, Region: region, Roles: roles}
}

func deploy(id, app string, build int, first state.HostRef) state.Command {
	cfg := config.Config{Name: app, Env: map[string]string{"A": "1", "B": "2", "C": "3"}, Data: config.Data{Retention: 100 * time.Hour}}
	cfg.Schedules = []config.Schedule{{Cron: "@hourly", Zone: []string{"", "Asia/Tokyo"}[build%2], Path: "/tick"}}
	if build == 4 {
		cfg.Schedules = append(cfg.Schedules, config.Schedule{Cron: "@hourly", Run: []string{"./sweep"}})
	}
	return state.Deploy{ID: id, Build: state.Build{ID: buildid.Parse(fmt.Sprint(app, "#", build)), Config: cfg}, First: first}
}

// opening founds a cluster with two nodes in one region, one in another, and an app with two hosts and builds that it gave up or booked.
func opening() []state.Command {
	cmds := []state.Command{state.Found{ClusterID: "cluster"}}
	for i, region := range []string{"east", "east", "west"} {
		name := nodeNames[i]
		cmds = append(cmds, state.AddRegion{Name: region, Store: storeAt(region)}, invite("invite"), enroll(name, name, region),
			state.Announce{By: claim.Holder{Node: name, Enrollment: uint64(i + 1)}})
	}
	cmds = append(cmds, deploy("q", appNames[0], 9, state.HostRef{}), state.PauseRollout{App: appNames[0], Paused: true})
	cmds = append(cmds, deploy("r", appNames[0], 1, state.HostRef{}), state.FinishRollout{App: appNames[0], Rollout: "r", From: rollout.Trying})
	for _, name := range hostNames[:2] {
		ref := state.HostRef{Name: name, Incarnation: name}
		cmds = append(cmds, state.CreateHost{Host: ref, App: appNames[0]}, state.CompleteCreate{Host: ref})
	}
	canary, by := ref{Name: hostNames[0], Incarnation: hostNames[0]}, claim.Holder{Node: "n1", Enrollment: 1}
	return append(cmds, state.FinishRollout{App: appNames[0], Rollout: "r", From: rollout.Swapping},
		deploy("s", appNames[0], 8, canary), state.PlanRollout{App: appNames[0], Rollout: "s", Canary: canary},
		state.BeginTrial{Host: canary, By: by, ID: "t", Start: buildid.Start{Build: buildid.Parse(appNames[0] + "#8")}}, state.FailTrial{Host: canary, By: by, ID: "t"})
}

type ref = state.HostRef

var allNames = append([]string{"alias.test", "www.test"}, hostNames...)

// steps holds the draws that begin a transition or a node's loss, or take one further.
var steps = []draw{
	onHost(func(c *claim.Claim) bool { return c.Transition != nil }, nextStep),
	onHost(func(c *claim.Claim) bool { return c.Transition != nil }, nextStep),
	onHost(in[claim.Moving], nextStep),
	onHost(in[claim.Moving], nextStep),
	onHost(steadyHost, func(d dice, _ *claim.Claim, host ref) state.Command {
		return state.BeginMove{Host: host, ID: d.fresh, Region: pick(d, "", "", "east", "west"), Node: pick(d, "", "n3", "n2", "n1")}
	}),
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		return state.SetStandby{Host: host, Wanted: mostly(d, c.Standby == "", d.flip())}
	}),
	onHost(claimed, func(d dice, _ *claim.Claim, host ref) state.Command { return state.Want{Host: host, ID: d.fresh} }),
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		if c.Attempt == c.Source.Epoch || d.flip() {
			return state.TakeEpoch{Host: host, By: d.executor(c), ID: d.fresh}
		}
		return state.CommitEpoch{Host: host, By: d.executor(c), Base: d.base(c), Replaces: c.Source.Epoch}
	}),
	onNode(func(n state.Node) bool { return member(n) && (n.Fence.Phase != "" || !n.Active) }, func(d dice, n state.Node) state.Command {
		switch {
		case n.Fence.Phase == state.Committed:
			return state.VerifyFence{Node: n.Holder()}
		case n.Fence.Phase == state.Verified:
			return state.Reenroll{By: n.Holder()}
		case n.Active && d.flip():
			return state.FenceNode{Node: n.Holder(), Reason: pick(d, state.Silent, state.ByOperator), Renewals: mostly(d, n.Pulse.Renewals, 99)}
		}
		return state.Announce{By: n.Holder(), Profile: state.Profile{Capacity: pick(d, 1, 9), Understands: []uint32{1}}}
	}),
}

// nextStep is what the driver of a claim's transition would propose.
func nextStep(d dice, c *claim.Claim, host ref) state.Command {
	switch t := c.Transition.(type) {
	case claim.Creating:
		return pick[state.Command](d, state.CompleteCreate{Host: host}, state.CancelCreate{Host: host})
	case claim.Swapping:
		return trialStep(d, c, host)
	case claim.Deleting:
		return state.Park{Host: host, Stop: d.stop(c)}
	case claim.Restoring:
		commit := state.CommitEpoch{Host: host, By: c.Holder, Base: d.base(c), Replaces: c.Source.Epoch, Restore: d.id(c)}
		return pick[state.Command](d, commit, state.AbandonRestore{Host: host, ID: d.id(c), Why: "\xff"})
	case claim.Relocating:
		return state.HandOver{Host: host, Stop: d.stop(c)}
	case claim.Moving:
		return moveStep(d, c, host, t)
	}
	return state.DutyDone{Host: host, Duty: pick(d, append(slices.Clone(c.Duties), claim.Duty{Kind: claim.Discard, Node: "n1"})...)}
}

func moveStep(d dice, c *claim.Claim, host ref, move claim.Moving) state.Command {
	switch {
	case move.Phase == claim.Staging:
		return state.Cut{Host: host, ID: d.id(c), Probe: d.flip()}
	case move.Phase == claim.Cutting:
		return state.Flip{Host: host, Stop: d.stop(c)}
	case c.Attempt == move.Attempt:
		return state.TakeEpoch{Host: host, By: d.executor(c), ID: d.fresh}
	case move.Base.Epoch != c.Attempt:
		return state.Install{Host: host, ID: d.id(c), By: d.executor(c), Base: d.base(c)}
	}
	return state.CommitMove{Host: host, ID: d.id(c), By: d.executor(c), Base: move.Base}
}

// draws holds the other commands. The property fails if a kind never takes effect.
var draws = slices.Concat(hostDraws, nodeDraws, catalogDraws)

var hostDraws = []draw{
	onHost(claimed, func(d dice, _ *claim.Claim, host ref) state.Command {
		return state.AddAlias{Host: host, Alias: evenly(d, allNames)}
	}),
	onHost(func(c *claim.Claim) bool { return len(c.Aliases) > 0 }, func(d dice, c *claim.Claim, host ref) state.Command {
		return state.RemoveAlias{Host: host, Alias: evenly(d, slices.Concat(c.Aliases, hostNames[:1]))}
	}),
	func(d dice) state.Command {
		return state.NoteCalls{Entries: []state.AuditEntry{{Key: pick(d, d.fresh, "k"), Node: "n1", Time: noon, Result: pick(d, "", "ok")}}}
	},
	func(d dice) state.Command {
		return state.CreateHost{Host: d.newHost(), App: d.app(), Node: mostly(d, "", "n2"), Key: pick(d, "", "k", "k2")}
	},
	onHost(claimed, func(d dice, _ *claim.Claim, host ref) state.Command {
		return state.ChangeHost{
			Host: host, Settings: config.Settings{Idle: config.Never}, UnsetSettings: pick(d, nil, []string{"idle"}),
			Labels: claim.Labels{{Key: "plan", Value: pick(d, "free", "pro")}},
		}
	}),
	func(d dice) state.Command {
		host := d.newHost()
		found := state.Finding{Region: d.region(), Incarnation: host.Incarnation, Live: 2, Last: 3}
		found.Record = &claim.Claim{
			Identity:  claim.Identity{Name: host.Name, Incarnation: host.Incarnation, App: d.app(), CreateKey: pick(d, "", "k")},
			Placement: claim.Placement{Region: d.region()},
		}
		if alias := evenly(d, allNames); alias != host.Name {
			found.Record.Aliases = []string{alias}
		}
		return state.Adopt{Host: d.s.RecoverClaim([]state.Finding{found, {Region: d.region(), Incarnation: host.Incarnation, Live: 1, Last: 1}})}
	},
	onHost(steadyHost, func(d dice, _ *claim.Claim, host ref) state.Command {
		return state.Enqueue{Host: host, Action: queue.Destroy, Key: d.fresh, Purge: d.flip(), IfUnused: d.flip()}
	}),
	onHost(func(c *claim.Claim) bool { return len(c.Duties) > 0 }, nextStep),
	onHost(in[claim.Moving], func(d dice, c *claim.Claim, host ref) state.Command {
		return state.AbandonMove{Host: host, ID: d.id(c), Why: "\xff"}
	}),
	// A step of one transition, while the claim may be in any other.
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		id, stop, by := d.id(c), d.stop(c), d.executor(c)
		return evenly(d, []state.Command{
			state.CompleteCreate{Host: host}, state.CancelCreate{Host: host}, state.AbortTrial{Host: host, ID: id},
			state.Park{Host: host, Stop: stop}, state.HandOver{Host: host, Stop: stop}, state.Flip{Host: host, Stop: stop},
			state.Cut{Host: host, ID: id}, state.Install{Host: host, ID: id, By: by, Base: d.base(c)},
			state.CommitMove{Host: host, ID: id, By: by, Base: d.base(c)}, state.AbandonRestore{Host: host, ID: id},
		})
	}),
	onHost(steadyHost, func(d dice, _ *claim.Claim, host ref) state.Command {
		return state.RaiseFence{Host: host, Fence: d.fence(), Exclusive: d.flip()}
	}),
	onHost(func(c *claim.Claim) bool { return c.Fence.Raised() }, func(d dice, c *claim.Claim, host ref) state.Command {
		return state.LiftFence{Host: host, Fence: mostly(d, c.Fence, d.fence())}
	}),
	onHost(claimed, func(d dice, _ *claim.Claim, host ref) state.Command {
		return state.Enqueue{Host: host, Key: d.fresh, Action: pick(d, queue.Stop, queue.Start)}
	}),
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		return state.MarkGood{Host: host, By: d.executor(c), Build: cmp.Or(c.Good, d.appOf(c).Build), Revision: c.EnvRevision}
	}),
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		at := claim.Position{Epoch: mostly(d, c.Source.Epoch, 9), Round: pick[uint64](d, 5, 2, 1)}
		return state.NoteSaved{By: d.executor(c), Saved: []state.Saved{{Host: host, At: at}}}
	}),
	onHost(steadyHost, func(d dice, c *claim.Claim, host ref) state.Command {
		return state.BeginRestore{Host: host, ID: d.fresh, Point: c.Source}
	}),
	onHost(claimed, func(d dice, c *claim.Claim, host ref) state.Command {
		set := []claim.Variable{{Name: pick(d, "A", "B"), Value: pick(d, "1", "\xff"), Secret: d.flip()}}
		return state.SetEnv{ID: d.fresh, App: c.App, Host: pick(d, host, ref{}), Set: set, Unset: pick(d, nil, []string{"A", "B"})}
	}),
	func(d dice) state.Command {
		return state.Reserve{Remains: state.Remains{Host: ref{Incarnation: pick(d, "r1", "r2")}, Region: d.region()}}
	},
	func(d dice) state.Command { return state.Forget{Incarnation: pick(d, "r1", "r2")} },
}

var nodeDraws = []draw{
	func(d dice) state.Command { return state.Found{ClusterID: mostly(d, "cluster", "other")} },
	func(d dice) state.Command { return invite(mostly(d, "invite", "other")) },
	func(d dice) state.Command {
		region := d.region()
		// The first node is taken at its word, and adds its region itself.
		if _, known := d.s.Region(region); !known && d.s.NodeCount() == 0 {
			return state.AddRegion{Name: region, Store: storeAt(region)}
		}
		return enroll(evenly(d, nodeNames), mostly(d, d.fresh, "n2"), region)
	},
	func(d dice) state.Command {
		renew := state.Renew{Tick: d.s.Meta().Ticks + mostly[uint64](d, 1, 0)}
		for node := range d.s.Nodes() {
			if mostly(d, true, false) {
				renew.Renewals = append(renew.Renewals, state.Renewal{By: node.Holder(), Awake: pick(d, 0, 2), StoreDown: mostly(d, false, d.flip())})
			}
		}
		return renew
	},
	onNode(member, func(d dice, n state.Node) state.Command {
		return state.SetDraining{Node: n.Name, Draining: !n.Draining}
	}),
	onNode(member, func(_ dice, n state.Node) state.Command { return state.Leave{By: n.Holder()} }),
	onNode(member, func(d dice, n state.Node) state.Command {
		return evenly(d, []state.Command{state.VerifyFence{Node: n.Holder()}, state.Reenroll{By: n.Holder()}, state.Announce{By: n.Holder()}})
	}),
	onNode(member, func(d dice, n state.Node) state.Command {
		return state.RemoveNode{Name: n.Name, ID: mostly(d, n.ID, "other")}
	}),
}

var catalogDraws = []draw{
	func(d dice) state.Command {
		return deploy(d.fresh, d.app(), pick(d, 2, 3, 1), pick(d, d.newHost(), ref{}))
	},
	func(d dice) state.Command {
		app := d.app()
		return state.FinishRollout{App: app, Rollout: mostly(d, d.rollout(app).ID, "other"), From: mostly(d, d.rollout(app).Phase, rollout.Trying)}
	},
	func(d dice) state.Command { return state.DeleteApp{Name: evenly(d, appNames)} },
	func(d dice) state.Command {
		region := d.region()
		return state.AddRegion{Name: region, Store: storeAt(mostly(d, region, "other"))}
	},
	func(d dice) state.Command { return state.RemoveRegion{Name: evenly(d, regionNames), Abandon: d.flip()} },
	func(d dice) state.Command {
		region, _ := d.s.Region(d.region())
		if region.Migration.Phase == "" {
			return state.BeginMigration{Region: region.Name, To: storeAt(pick(d, "new", "newer", "west"))}
		}
		from := mostly(d, region.Migration.Phase, state.Checking)
		return state.AdvanceMigration{Region: region.Name, To: region.Migration.To, From: from, Failure: mostly(d, "", "\xff")}
	},
	func(d dice) state.Command {
		return state.NoteCatalog{Region: d.region(), Revision: d.s.Meta().Revision}
	},
	func(d dice) state.Command {
		return pick[state.Command](d, state.AddAccount{Name: "acme"}, state.DeleteAccount{Name: mostly(d, "acme", "default")})
	},
	func(d dice) state.Command {
		grant := access.Grant{Account: pick(d, "", "acme"), Role: access.Read}
		return state.AddToken{Token: state.Token{Hash: pick(d, "aa", "aab", "b"), Node: pick(d, "", "n2"), Grant: grant}}
	},
	func(d dice) state.Command { return state.RevokeToken{Hash: pick(d, "aa", "aab", "b")} },
}
