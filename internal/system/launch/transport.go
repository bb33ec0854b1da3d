package launch

import (
	"errors"
	"net/http"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/system/door"
	"torpor/internal/system/upstream"
)

// transport carries clients' requests to the app, and counts its answers.
// The end of an enrollment cuts
// them at once, which may come before the gate has refused their answers, so
// it gives the gate's refusal to each that the app may have seen.
type transport struct{ run *Run }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	tally := &t.run.tally
	if !tally.reached.Load() {
		tally.reached.Store(true)
	}
	res, err := t.run.pool.RoundTrip(req)
	if err != nil {
		_, refused := errors.AsType[*door.Refusal](err)
		switch {
		case errors.Is(err, upstream.ErrNotSent):
			return nil, err
		case t.run.data.Right().Ended():
			return nil, &door.Refusal{Reason: string(fault.NotSaved), RetryAfter: time.Second}
		case refused || req.Context().Err() != nil || errors.Is(err, upstream.ErrRequestBody):
			return nil, err
		}
	}
	if tally.answers.Add(1); err != nil || res.StatusCode >= http.StatusInternalServerError {
		tally.errors.Add(1)
	}
	return res, err
}
