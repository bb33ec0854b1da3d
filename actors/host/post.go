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
	"torpor/internal/serve/edge"
	"torpor/internal/system/mesh"
	"torpor/internal/system/rpc"
)

var postCall = rpc.Declare[postAsk, rpc.Nothing]("Post", rpc.Controls)

type postAsk struct {
	Holder claim.Holder
	Call   state.ScheduledCall
}

// Post wakes a host and makes a scheduled call. It returns nil once the app has answered, with whatever status.
func (r *Router) Post(ctx context.Context, call state.ScheduledCall) error {
	return r.onHolder(ctx, call.Host, func(ctx context.Context, node state.Node) error {
		_, err := postCall.Call(ctx, r.peers, node.ID, postAsk{Holder: node.Holder(), Call: call})
		return err
	})
}

func (d *Directory) servePost(ctx context.Context, _ mesh.Peer, ask postAsk) (none rpc.Nothing, err error) {
	c, err := d.addressed(ask.Call.Host, ask.Holder)
	if err != nil {
		return none, err
	}
	// It names no path, since a quiet one would wake nothing.
	pass, err := d.admit(ctx, d.cfg.Cluster.State(), c, edge.Request{Host: c.Name, Arrived: time.Now()})
	if err != nil {
		return none, fault.New(fault.Unavailable, "%s did not wake: %w", c.Name, err)
	}
	defer pass.Leave()
	limited, cancel := context.WithTimeout(ctx, d.cfg.MaxBusy)
	defer cancel()
	pass.OnCut(cancel)
	note := d.cfg.Launcher.Host(c.Name, c.Incarnation).Log.Note
	status, err := post(limited, pass.Target().Transport, c.Name, ask.Call)
	switch {
	case err == nil:
		note(fmt.Sprintf("the scheduled call of %s was answered with status %d", ask.Call.Path, status))
	case errors.Is(limited.Err(), context.DeadlineExceeded) && ctx.Err() == nil:
		// A repeat would keep the host awake for ever.
		note(fmt.Sprintf("the scheduled call of %s had no answer within %s (--max-busy), and is not repeated", ask.Call.Path, d.cfg.MaxBusy))
	default:
		note(fmt.Sprintf("the scheduled call of %s failed, and will be repeated: %v", ask.Call.Path, err))
		return none, fault.New(fault.Unavailable, "%s did not answer: %w", c.Name, err)
	}
	return none, nil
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
