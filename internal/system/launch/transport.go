package launch

import (
	"errors"
	"net/http"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/system/door"
	"torpor/internal/system/tenure"
	"torpor/internal/system/upstream"
)

// transport carries clients' requests to the app. The end of an enrollment cuts
// them at once, which may come before the gate has refused their answers, so
// it gives the gate's refusal to each that the app may have seen.
type transport struct {
	pool  *upstream.Pool
	right *tenure.Right
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := t.pool.RoundTrip(req)
	if err != nil && t.right.Ended() && !errors.Is(err, upstream.ErrNotSent) {
		err = &door.Refusal{Reason: string(fault.NotSaved), RetryAfter: time.Second}
	}
	return res, err
}
