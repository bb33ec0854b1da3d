package claims

import (
	"context"

	"torpor/actors/internal/commit"
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/system/failpoint"
	"torpor/internal/system/steward"
)

var errands = map[claim.DutyKind]steward.Kind{claim.Describe: steward.Describe, claim.Clear: steward.Clear, claim.Erase: steward.Erase}

func (d driver) doDuty(ctx context.Context, c *claim.Claim, duty claim.Duty) (err error) {
	failpoint.Hold(ctx, "duty-"+string(duty.Kind), c.Name)
	switch {
	case d.cluster.State().Void(c, duty):
	case duty.Node != "":
		err = d.hosts.DoDuty(ctx, c, duty)
	default:
		err = d.steward.Send(ctx, steward.Errand{Kind: errands[duty.Kind], Region: duty.Region, Host: state.RefOf(c), Duty: duty})
	}
	if err == nil {
		failpoint.Hold(ctx, "done-"+string(duty.Kind), c.Name)
		err = commit.Do(ctx, d.cluster, state.DutyDone{Host: state.RefOf(c), Duty: duty})
	}
	if newer, gone := d.cluster.State().Find(state.RefOf(c)); gone != nil || !newer.Has(duty) {
		return nil
	}
	return err
}
