package api

import (
	"testing"
	"time"

	"torpor/internal/serve/wire"
)

var someOperation = wire.Operation{Sources: []string{"manual"}, Blocker: &wire.Blocker{}, EndedAt: &time.Time{}}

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

func TestAPinThatNamesNoBuildDoesNotUnpin(t *testing.T) {
	serve(t, samples{}, Options{}).do("PUT /v1/hosts/a/pin", "{}").fails(400, "invalid", "which build")
}
