package host

import (
	"context"
	"fmt"
	"time"

	"torpor/actors/internal/commit"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/network/admission"
	"torpor/internal/node/wake"
)

// attempt is the slow side of one turn: a wake, or a task.
type attempt struct {
	turn  lifecycle.Turn
	run   *wake.Run
	build buildid.Start
	began time.Time
	chore bool
	// trial is nil unless the build has yet to pass on the host.
	trial *trial
}

func (w attempt) target() admission.Target {
	return admission.Target{Build: w.build.Build.Content(), Transport: w.run.Transport()}
}

func (a *hostActor) newWake(turn lifecycle.Turn, overlap bool) attempt {
	w := attempt{turn: turn, build: a.start.ID(), began: time.Now()}
	if a.claim != nil && a.start.Trial {
		w.trial = a.newTrial(a.claim, overlap)
	}
	return w
}

// spec describes a run of what the plan starts, from the state that the plan came from.
func (a *hostActor) spec(trial *trial) wake.Spec {
	cfg, start, self := a.registry.cfg, a.start, a.life.Plan().Holder
	c := a.claim
	if c == nil || start.Build == nil {
		return wake.Spec{}
	}
	spec := wake.Spec{
		Serial: c.Serial, Build: start.Build.ID.Content(), Config: start.Build.Config,
		Prepare: func(ctx context.Context) ([]claim.Variable, error) {
			env := start.Variables()
			for i, v := range env {
				if !v.Secret {
					continue
				}
				plain, err := cfg.Key.Decrypt(claim.SecretPurpose(c.App, v.Name), []byte(v.Value))
				if err != nil {
					return nil, fmt.Errorf("open the secret %s: %w", v.Name, err)
				}
				env[i].Value = string(plain)
			}
			return env, cfg.StoreJobs.Fetch(ctx, start.Build.ID.Content())
		},
		Passed: func(ctx context.Context, _ claim.Position) error {
			if !c.Base().IsZero() {
				return nil
			}
			return commit.Do(ctx, cfg.Cluster, state.MarkGood{Host: state.RefOf(c), By: self, Build: start.Build.ID, Revision: start.Revision})
		},
	}
	if trial != nil {
		spec.Trial, spec.Passed = &trial.Trial, trial.admit
	}
	return spec
}
