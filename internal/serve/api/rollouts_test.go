package api

import (
	"testing"
	"time"

	"torpor/internal/serve/wire"
)

var someOperation = wire.Operation{Sources: []string{"manual"}, Blocker: &wire.Blocker{}, EndedAt: &time.Time{}}

var someAdvice = &wire.Advice{Affected: []wire.Affected{{Examples: []string{"a"}}}, Steps: []wire.NextStep{{Host: "a", Build: "b", Attempt: 1}}}

func (s samples) Report(ctx, string) (wire.Report, error) {
	return wire.Report{Rollout: s.rollout, Hosts: []wire.HostReport{{HeldBy: "b"}}, Book: []wire.BookEntry{{}, {PromotedAt: &time.Time{}}}}, nil
}

func (s samples) RetryRollout(ctx, string, wire.Retry) (wire.Retried, error) {
	return wire.Retried{Rollout: s.rollout}, nil
}

func (samples) Rollback(ctx, string, wire.Rollback, bool) (wire.RolledBack, error) {
	return wire.RolledBack{Hosts: []wire.HostRollback{{Point: "1.1"}}}, nil
}

func (samples) Operations(ctx, wire.OperationQuery) (wire.OperationList, error) {
	return wire.OperationList{Operations: []wire.Operation{{}, someOperation}}, nil
}

func (s samples) PauseRollout(ctx, string, bool) (wire.Rollout, error)       { return s.rollout, nil }
func (s samples) Pin(ctx, string, wire.Pin, bool) (wire.Host, error)         { return s.host, nil }
func (s samples) RetryHost(ctx, string, wire.Retry, bool) (wire.Host, error) { return s.host, nil }
func (samples) Operation(ctx, string) (wire.Operation, error)                { return someOperation, nil }
func (samples) CancelOperation(ctx, string) (wire.Operation, error)          { return wire.Operation{}, nil }

var someBeta = wire.Beta{Plan: wire.BetaPlan{SoakEnds: &time.Time{}, Test: "t"}, Hosts: []wire.BetaHost{{}}, Host: "a", Reason: "exited", Message: "m"}

func (s samples) Hold(ctx, string, wire.HoldStep) (wire.Host, error)             { return s.host, nil }
func (s samples) Release(ctx, string, wire.ReleaseStep, bool) (wire.Host, error) { return s.host, nil }
func (samples) StartBeta(ctx, string, wire.NewBeta) (wire.Beta, error)           { return wire.Beta{}, nil }
func (samples) Beta(ctx, string) (wire.Beta, error)                              { return someBeta, nil }
func (samples) PauseBeta(ctx, string, bool) (wire.Beta, error)                   { return someBeta, nil }
func (s samples) PromoteBeta(ctx, string) (wire.Rollout, error)                  { return s.rollout, nil }
func (samples) CancelBeta(ctx, string, wire.CancelBeta, bool) (wire.Beta, error) {
	return someBeta, nil
}
func (samples) Maintenance(ctx) (wire.Maintenance, error) { return wire.Maintenance{}, nil }

func (samples) SetMaintenance(ctx, wire.MaintenanceChange) (wire.Maintenance, error) {
	return wire.Maintenance{Windows: []string{"02:00-03:00"}, Opens: &time.Time{}, Closes: &time.Time{}}, nil
}

func (samples) RunMaintenance(ctx, wire.MaintenanceRun, bool) (wire.MaintenanceJobs, error) {
	return wire.MaintenanceJobs{Operations: []wire.Operation{someOperation}}, nil
}

func TestAPinThatNamesNoBuildDoesNotUnpin(t *testing.T) {
	serve(t, samples{}, Options{}).do("PUT /v1/hosts/a/pin", "{}").fails(400, "invalid", "which build")
}
