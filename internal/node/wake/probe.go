package wake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/process"
	"torpor/internal/machine/wait"
	"torpor/internal/network/upstream"
)

const (
	// A refused connection costs the app nothing, so it is tried again after a
	// fiftieth of the time so far, within these bounds.
	minPoll = 250 * time.Microsecond
	maxPoll = 10 * time.Millisecond
	// preciseWakes is how many wakes at once may poll below a millisecond.
	preciseWakes = 2
	// answeredPoll spares the log of an app that listens but is not ready.
	answeredPoll = 20 * time.Millisecond
	// maxProbeBody is how much of an answer is searched for health_contains.
	maxProbeBody = 1 << 20
)

// probe waits until the app answers. Any exit before that is a failure.
func (r *Run) probe(parent context.Context) error {
	ctx, cancel := context.WithTimeout(parent, r.config.StartTimeout+r.config.ReadyDelay)
	defer cancel()
	defer r.probes.CloseIdle()
	go func() {
		select {
		case <-r.app.Done():
		case <-r.sidecar.done():
		case <-ctx.Done():
		}
		cancel()
	}()
	wrongAddress := make(chan error, 1)
	go func() {
		wrongAddress <- r.watchListeners(ctx)
		cancel()
	}()

	path := r.healthPath()
	last := r.poll(ctx, path)
	if last == nil && r.config.ReadyDelay > 0 {
		last = wait.Sleep(ctx, r.config.ReadyDelay)
		if last == nil {
			last = r.poll(ctx, path)
		}
	}
	if parent.Err() != nil {
		return parent.Err()
	}
	select {
	case <-r.app.Done():
		return r.died(r.app, lifecycle.Exited, "before it answered "+path, r.advice(last))
	case <-r.sidecar.done():
		return r.died(r.sidecar, lifecycle.Exited, "before the app answered "+path, "")
	default:
	}
	if last == nil {
		// The first request is spared a connection of its own.
		r.probes.HandOver(r.pool, r.gate)
		return nil
	}
	if err := <-wrongAddress; err != nil {
		return err
	}
	what := fmt.Sprintf("did not pass its probe of %s within %s (start_timeout)", path, r.config.StartTimeout)
	return r.app.failure(lifecycle.StartTimeout, what, r.advice(last))
}

func (r *Run) healthPath() string { return cmp.Or(r.config.Health, "/") }

// poll returns nil at the first good answer, or why there was none when ctx ends.
func (r *Run) poll(ctx context.Context, path string) error {
	began := time.Now()
	var last error
	for {
		err := r.ask(ctx, path)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil || !errors.Is(err, upstream.ErrNotSent) && errors.Is(last, upstream.ErrNotSent) {
			last = err
		}
		if errors.Is(err, upstream.ErrNotSent) {
			r.pause(min(max(time.Since(began)/50, minPoll), maxPoll))
		} else {
			r.pause(answeredPoll)
		}
		if ctx.Err() != nil {
			return last
		}
	}
}

// pause sleeps in the kernel when the wait is short, because Go's timers round
// up to a millisecond. That blocks a thread, so it is done only while few hosts are starting.
func (r *Run) pause(span time.Duration) {
	if span >= time.Millisecond || r.startSlots.taken() > preciseWakes {
		time.Sleep(span)
		return
	}
	_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(span))), nil) // a signal only shortens it
}

// badAnswer is an answer to a probe that does not pass.
type badAnswer string

func (a badAnswer) Error() string { return "it answered " + string(a) }

func (r *Run) probeRequest(ctx context.Context, path string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.name+path, nil)
	if err == nil {
		request.Header.Set("User-Agent", "torpor-probe")
	}
	return request, err
}

func (r *Run) ask(ctx context.Context, path string) error {
	request, err := r.probeRequest(ctx, path)
	if err != nil {
		return err
	}
	response, err := r.probes.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	status := response.StatusCode
	good := status < 400 || status < 500 && r.config.Health == ""
	if good && r.config.HealthContains != "" {
		return checkBody(response.Body, r.config.HealthContains)
	}
	if arrived, ok := response.Body.(interface{ Buffered() int }); ok && response.ContentLength == int64(arrived.Buffered()) {
		_, _ = io.Copy(io.Discard, response.Body) // only a connection that is read to the end is kept
	}
	if !good {
		return badAnswer(fmt.Sprintf("with status %d", status))
	}
	return nil
}

func checkBody(body io.Reader, wanted string) error {
	start, err := io.ReadAll(io.LimitReader(body, maxProbeBody))
	switch {
	case bytes.Contains(start, []byte(wanted)):
		return nil
	case err != nil:
		return err
	}
	return badAnswer(fmt.Sprintf("without %.80q (health_contains)", wanted))
}

func (r *Run) advice(last error) string {
	if answer, answered := errors.AsType[badAnswer](last); answered {
		return answer.Error()
	}
	others := r.otherListeners()
	switch {
	case errors.Is(last, process.ErrForeignListener):
		return "a process that is not the app's had taken its port"
	case len(others) > 0:
		return r.portAdvice(others)
	case r.config.Port != 0:
		return fmt.Sprintf("it must stay running and answer HTTP on 127.0.0.1:%d", r.config.Port)
	case r.config.Listen == config.ListenInherit:
		return "it must stay running and answer HTTP on the socket at descriptor 3"
	case r.config.Listen == config.ListenUnix:
		return "it must stay running and answer HTTP on the socket ${SOCKET}"
	}
	return "it must stay running and answer HTTP on 127.0.0.1:${PORT}"
}

func (r *Run) probeOnce(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return r.ask(ctx, r.healthPath())
}
