package codec

import (
	"maps"
	"reflect"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	pb "torpor/messages"
)

// unions lists the implementations of each interface that is stored.
var unions = map[reflect.Type][]reflect.Type{
	reflect.TypeFor[state.Command](): typesOf[state.Command](
		state.Found{}, state.Enroll{}, state.AddInvite{}, state.Announce{}, state.Renew{}, state.SetDraining{}, state.Leave{},
		state.FenceNode{}, state.VerifyFence{}, state.Reenroll{}, state.RemoveNode{}, state.AddRegion{}, state.RemoveRegion{},
		state.BeginMigration{}, state.AdvanceMigration{}, state.NoteCatalog{}, state.AddAccount{}, state.DeleteAccount{},
		state.AddToken{}, state.RevokeToken{}, state.SetEnv{}, state.Deploy{}, state.PlanRollout{}, state.PauseRollout{},
		state.FinishRollout{}, state.DeleteApp{}, state.CreateHost{}, state.CompleteCreate{}, state.CancelCreate{}, state.Adopt{},
		state.MarkGood{}, state.RaiseFence{}, state.LiftFence{}, state.Park{},
		state.DutyDone{}, state.Reserve{}, state.Forget{}, state.TakeEpoch{}, state.CommitEpoch{}, state.NoteSaved{},
		state.BeginRestore{}, state.AbandonRestore{}, state.Want{}, state.HandOver{}, state.BeginMove{}, state.Cut{}, state.Flip{},
		state.Install{}, state.CommitMove{}, state.AbandonMove{}, state.RetryRollout{}, state.Rollback{}, state.Revert{},
		state.CollectBuilds{}, state.BeginTrial{}, state.AdmitTrial{}, state.PassTrial{}, state.FailTrial{}, state.AbortTrial{},
		state.RetryHost{}, state.Pin{}, state.Enqueue{}, state.Advance{}, state.EndOperation{}, state.StartBeta{},
		state.NoteEmpty{}, state.PauseBeta{}, state.JudgeBeta{}, state.PromoteBeta{}, state.CancelBeta{}, state.HoldHost{},
		state.ReleaseHost{}, state.SetMaintenance{}, state.NoteWindow{}, state.Maintain{}, state.OpenIncident{},
		state.CloseIncident{}, state.Fire{}, state.BeginCall{}, state.EndCall{}, state.AddAlias{}, state.RemoveAlias{}, state.NoteCalls{},
		state.SetStandby{}, state.EraseBuild{}, state.ChangeHost{},
	),
	reflect.TypeFor[state.Record](): typesOf[state.Record](
		state.Meta{}, state.Node{}, state.Token{}, state.App{}, &state.Build{}, state.Host{}, state.Region{}, state.Remains{},
		state.Account{}, state.Invite{}, state.Removal{}, state.Caller{}, state.Operation{}, &state.Maintenance{},
		state.Timetable{}, state.ScheduledCall{}, state.AuditEntry{}, state.NodeLoss{}, state.Takeover{},
	),
	reflect.TypeFor[claim.Transition](): typesOf[claim.Transition](
		claim.Creating{}, claim.Swapping{}, claim.Deleting{}, claim.Parking{}, claim.Restoring{}, claim.Moving{}, claim.Relocating{},
	),
}

func typesOf[I any](values ...I) []reflect.Type {
	types := make([]reflect.Type, len(values))
	for i, value := range values {
		types[i] = reflect.TypeOf(value)
	}
	return types
}

var commandNumbers = func() map[reflect.Type]uint32 {
	numbers := map[reflect.Type]uint32{}
	for _, kind := range unions[reflect.TypeFor[state.Command]()] {
		numbers[kind] = uint32(fieldNamed(new(pb.Command).ProtoReflect().Descriptor(), kind.Name()).Number())
	}
	return numbers
}()

// KindOf returns the number under which a command is in the log.
func KindOf(cmd state.Command) uint32 { return commandNumbers[reflect.TypeOf(cmd)] }

// Capabilities returns what this program announces to its cluster: the number of each
// kind of command that it can apply, of each field that the log has gained since the release, and of its rules.
func Capabilities() []uint32 { return capabilities(addedToEntries) }

func capabilities(added []fieldPath) []uint32 {
	numbers := slices.Collect(maps.Values(commandNumbers))
	// No version proposes a deleted kind, but older members refuse a newcomer that does not announce it.
	deleted := new(pb.Command).ProtoReflect().Descriptor().ReservedRanges()
	for i := range deleted.Len() {
		for kind := deleted.Get(i)[0]; kind < deleted.Get(i)[1]; kind++ {
			numbers = append(numbers, uint32(kind))
		}
	}
	for _, field := range added {
		numbers = append(numbers, field.number())
	}
	numbers = append(numbers, state.RolloutRules, state.KeepsLosses)
	slices.Sort(numbers)
	return numbers
}
