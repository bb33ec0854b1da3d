package claims

import (
	"context"

	"torpor/actors/internal/commit"
	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/machine/failpoint"
	"torpor/internal/node/storejobs"
)

var jobKinds = map[claim.DutyKind]storejobs.Kind{claim.WriteRecord: storejobs.WriteRecord, claim.Clear: storejobs.Clear, claim.Erase: storejobs.Erase}

func (d driver) doDuty(ctx context.Context, c *claim.Claim, duty claim.Duty) (err error) {
	failpoint.Pause(ctx, "duty-"+string(duty.Kind), c.Name)
	switch {
	case d.cluster.State().Obsolete(c, duty):
	case duty.Node != "":
		err = d.hosts.DoDuty(ctx, c, duty)
	default:
		err = d.storeJobs.Send(ctx, storejobs.Job{Kind: jobKinds[duty.Kind], Region: duty.Region, Host: state.RefOf(c), Duty: duty})
	}
	if err == nil {
		failpoint.Pause(ctx, "done-"+string(duty.Kind), c.Name)
		err = commit.Do(ctx, d.cluster, state.DutyDone{Host: state.RefOf(c), Duty: duty})
	}
	if newer, gone := d.cluster.State().Find(state.RefOf(c)); gone != nil || !newer.Has(duty) {
		return nil
	}
	return err
}
