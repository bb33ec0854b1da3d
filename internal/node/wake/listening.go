package wake

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/wait"
	"torpor/internal/network/upstream"
)

const (
	// listeningEvery is how often a start that has not answered is searched for other listeners.
	listeningEvery = 400 * time.Millisecond
	// restingChecks is how many checks in a row must find the app at rest before it is taken to have finished starting.
	restingChecks = 4
	// restingCPU is the most that an app at rest uses between two checks.
	restingCPU = 20 * time.Millisecond
)

// watchListeners notes in the log an app that listens at the wrong address. It returns a failure if that app serves HTTP there and has
// come to rest, and nil when ctx ends. Apps often open a second port first, so only a build that has never worked on the host fails this way.
func (r *Run) watchListeners(ctx context.Context) error {
	untried := r.trial != nil || r.spec.Claim.Base().IsZero()
	noted, resting, used := "", 0, time.Duration(0)
	for wait.Sleep(ctx, listeningEvery) == nil {
		others := r.otherListeners()
		if len(others) == 0 {
			resting = 0
			continue
		}
		if advice := r.portAdvice(others); advice != noted {
			noted = advice
			r.Log.Note("so far " + advice)
		}
		before := used
		var running bool
		used, running = r.tree.CPU()
		resting++
		if running || used-before > restingCPU {
			resting = 0
		}
		if untried && resting == restingChecks && slices.ContainsFunc(others, func(at netip.AddrPort) bool { return r.servesHTTP(ctx, at) }) {
			return r.app.failure(lifecycle.StartFailed, "listens at the wrong address", noted)
		}
	}
	return nil
}

// otherListeners returns nothing once the app listens where it should.
func (r *Run) otherListeners() []netip.AddrPort {
	all := r.tree.Listening()
	reached := func(at netip.AddrPort) bool {
		return int(at.Port()) == r.endpoint.Port() && (at.Addr().IsUnspecified() || at.Addr().Unmap().String() == "127.0.0.1")
	}
	if slices.ContainsFunc(all, reached) {
		return nil
	}
	return all
}

func (r *Run) portAdvice(others []netip.AddrPort) string {
	var listed []string
	for _, at := range others[:min(len(others), 8)] {
		listed = append(listed, at.String())
	}
	found, port := "it listens on "+strings.Join(listed, " and "), others[0].Port()
	switch {
	case r.config.Listen != config.ListenTCP:
		return fmt.Sprintf("%s, but listen is %q; if that is its web server, remove that line and add: port = %d", found, r.config.Listen, port)
	case slices.ContainsFunc(others, func(at netip.AddrPort) bool { return int(at.Port()) == r.endpoint.Port() }):
		return found + ", but not on 127.0.0.1; have it listen on 127.0.0.1 or 0.0.0.0"
	}
	return fmt.Sprintf("%s, and not on port %d; have it use ${PORT}, or add to torpor.toml: port = %d", found, r.endpoint.Port(), port)
}

// servesHTTP is also true for the right port at an address that cannot be reached.
func (r *Run) servesHTTP(ctx context.Context, at netip.AddrPort) bool {
	if int(at.Port()) == r.endpoint.Port() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	pool := upstream.NewPool(func(ctx context.Context) (net.Conn, error) { return r.endpoint.DialOther(ctx, int(at.Port())) })
	defer pool.Close()
	request, err := r.probeRequest(ctx, r.healthPath())
	if err != nil {
		return false
	}
	response, err := pool.RoundTrip(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close() // only the status matters
	// A port for metrics or a debugger does not know the app's path.
	return response.StatusCode != http.StatusNotFound || r.config.Health == "" && len(r.otherListeners()) == 1
}
