package host

import (
	"context"
	"errors"
	"slices"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/serve/edge"
	"torpor/internal/system/door"
)

// Admit lets a request through to its app, waking the host if it must. A
// request for an awake host reads the replicated state and passes its door;
// it never enters a mailbox.
func (d *Directory) Admit(ctx context.Context, req edge.Request) (*door.Pass, error) {
	s := d.cfg.Cluster.State()
	c, ok := s.Claim(req.Host)
	if !ok {
		return nil, edge.ErrUnknownHost
	}
	if bar := d.plan(s, c).Bar; bar != "" {
		return nil, refusalOf(bar.Admission())
	}
	build, _ := s.Installed(c)
	quiet := slices.Contains(build.Config.QuietPaths, req.Path)
	if active, ok := d.find(c.Incarnation); ok {
		if pass, open := active.door.TryEnter(quiet); open {
			return pass, nil
		}
	}
	if quiet {
		return nil, d.answerQuietly(ctx, c)
	}
	active := d.hold(state.RefOf(c), c.App)
	defer d.release(active)
	pass, err := active.door.Enter(ctx, req.Arrived)
	if refusal, refused := errors.AsType[*door.Refusal](err); refused && lifecycle.Bar(refusal.Reason).Known() {
		// The bar may have been lifted a moment ago. Any message makes the actor look.
		if _, err := d.inspect(ctx, active); err != nil {
			return nil, err
		}
		return active.door.Enter(ctx, req.Arrived)
	}
	return pass, err
}

// answerQuietly lets a monitor tell asleep from failed without waking the host.
func (d *Directory) answerQuietly(ctx context.Context, c *claim.Claim) error {
	status, err := d.Status(ctx, c)
	if err != nil {
		return err
	}
	if status.State == lifecycle.Down {
		return refusalOf(status.Admission())
	}
	return edge.ErrQuiet
}

func refusalOf(admission lifecycle.Admission) *door.Refusal {
	return &door.Refusal{Reason: admission.Reason, RetryAfter: admission.RetryAfter}
}
