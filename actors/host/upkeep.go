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
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/serve/edge"
	"torpor/internal/system/launch"
	"torpor/internal/system/mesh"
	"torpor/internal/system/rpc"
)

// The calls of the watchdog, of betas and of schedules.
var (
	examineCall = rpc.Declare[examineAsk, examination]("Examine", rpc.Controls)
	testCall    = rpc.Declare[testAsk, testResult]("Test", rpc.Controls)
	postCall    = rpc.Declare[postAsk, rpc.Nothing]("Post", rpc.Controls)
)

// examineAsk has the age above which a wake is old, if any is.
type examineAsk struct{ Age time.Duration }

type examination struct{ Hosts []Symptoms }

// Symptoms is what may call for work on an awake host.
type Symptoms struct {
	Host                    state.HostRef
	Unhealthy, Drifted, Old bool
}

type testAsk struct {
	Host           state.HostRef
	Holder         claim.Holder
	Build, Command string
}

type testResult struct{ Failure lifecycle.Failure }

type postAsk struct {
	Holder claim.Holder
	Call   state.ScheduledCall
}

// Examine returns the awake hosts that have symptoms, and the nodes that did not answer. It wakes nothing.
func (r *Router) Examine(ctx context.Context, age time.Duration) (hosts []Symptoms, silent []string) {
	return gather(ctx, r, func(ctx context.Context, node state.Node) ([]Symptoms, error) {
		answer, err := examineCall.Call(ctx, r.peers, node.ID, examineAsk{Age: age})
		return answer.Hosts, err
	})
}

// serveExamine reads what actors have published, so that a hung one holds nothing up.
func (d *Directory) serveExamine(_ context.Context, _ mesh.Peer, ask examineAsk) (found examination, err error) {
	s := d.cfg.Cluster.State()
	for _, active := range d.active() {
		w := active.awake.Load()
		c, err := s.Find(active.ref)
		if w == nil || err != nil {
			continue
		}
		start, age := s.Start(c, true), time.Since(w.began)
		if start.Build != nil && !w.run.Reached() {
			// A restart begins the idle time anew, so one after another would keep an unused host awake.
			age -= start.Build.Config.Idle
		}
		seen := Symptoms{Host: active.ref, Unhealthy: w.run.Unhealthy(), Drifted: start.Trial && start.ID() != w.build, Old: ask.Age > 0 && age >= ask.Age}
		if seen != (Symptoms{Host: active.ref}) {
			found.Hosts = append(found.Hosts, seen)
		}
	}
	return found, nil
}

// Test runs a shell command beside a host's app, which must be of the given build. If that or the wake fails, the error is a lifecycle.Failure.
func (r *Router) Test(ctx context.Context, ref state.HostRef, build, command string) error {
	return r.onHolder(ctx, ref, func(ctx context.Context, node state.Node) error {
		result, err := testCall.Call(ctx, r.peers, node.ID, testAsk{Host: ref, Holder: node.Holder(), Build: build, Command: command})
		if result.Failure.Reason != "" {
			return result.Failure
		}
		return err
	})
}

func (d *Directory) serveTest(ctx context.Context, _ mesh.Peer, ask testAsk) (result testResult, err error) {
	c, err := d.addressed(ask.Host, ask.Holder)
	if err == nil {
		_, err = d.Ask(ctx, c, lifecycle.Asked{Goal: lifecycle.Wake})
	}
	if err == nil {
		active := d.hold(ask.Host, c.App)
		defer d.release(active)
		err = d.beside(ctx, active, func(run *launch.Run) error { return run.Test(ctx, ask.Build, ask.Command) })
	}
	if failure, failed := errors.AsType[lifecycle.Failure](err); failed {
		return testResult{failure}, nil
	}
	return result, err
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
