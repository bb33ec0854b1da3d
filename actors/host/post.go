package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/admission"
)

// Post wakes a host and makes a scheduled call. It returns nil once the app has answered, with whatever status.
func (r *Registry) Post(ctx context.Context, c *claim.Claim, call state.ScheduledCall) error {
	ticket, err := r.admitScheduled(ctx, c)
	if err != nil {
		return err
	}
	defer ticket.Leave()
	limited, cancel := context.WithTimeout(ctx, r.cfg.MaxBusy)
	defer cancel()
	ticket.OnCut(cancel)
	host := r.cfg.Launcher.Host(c.Name, c.Incarnation)
	note := host.Log.Note
	status, err := post(limited, ticket.Target().Transport, c.Name, call)
	if err != nil || status >= http.StatusInternalServerError {
		r.metrics.failedPosts.Inc()
		note = host.Timeline.Note
	}
	switch {
	case err == nil:
		note(fmt.Sprintf("the scheduled call of %s was answered with status %d", call.Path, status))
	case errors.Is(limited.Err(), context.DeadlineExceeded) && ctx.Err() == nil:
		// A repeat would keep the host awake for ever.
		note(fmt.Sprintf("the scheduled call of %s had no answer within %s (--max-busy), and is not repeated", call.Path, r.cfg.MaxBusy))
	default:
		note(fmt.Sprintf("the scheduled call of %s failed, and will be repeated: %v", call.Path, err))
		return fault.New(fault.Unavailable, "%s did not answer: %w", c.Name, err)
	}
	return nil
}

func (r *Registry) admitScheduled(ctx context.Context, c *claim.Claim) (*admission.Ticket, error) {
	// It names no path, since a quiet one would wake nothing.
	ticket, err := r.Admit(ctx, r.cfg.Cluster.State(), c, admission.Request{Host: c.Name, Arrived: time.Now()})
	if err != nil {
		return nil, fault.New(fault.Unavailable, "%s did not wake: %w", c.Name, err)
	}
	return ticket, nil
}

func post(ctx context.Context, app http.RoundTripper, host string, call state.ScheduledCall) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+host+call.Path, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("User-Agent", "torpor-schedule")
	request.Header.Set("Torpor-Schedule", call.Due.UTC().Format(time.RFC3339))
	response, err := app.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, errors.Join(err, response.Body.Close())
}
