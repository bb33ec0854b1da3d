package edge

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"torpor/internal/network/admission"
)

// bill is a Counter for one request.
type bill struct {
	requests, in, out atomic.Int64
	ended             atomic.Bool
}

func (b *bill) Requested()           { b.requests.Add(1) }
func (b *bill) Received(bytes int64) { b.in.Add(bytes) }
func (b *bill) Sent(bytes int64)     { b.out.Add(bytes) }
func (b *bill) End()                 { b.ended.Store(true) }

func TestARequestCountsOnceIfItReachesTheAppAndOtherwiseNotAtAll(t *testing.T) {
	app := serveApp(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	for name, test := range map[string]struct {
		firstDial error
		want      [2]int64
	}{
		"retried": {net.ErrClosed, [2]int64{1, 5}},
		"refused": {&admission.Refusal{Reason: admission.ReasonHoldTimeout}, [2]int64{}},
	} {
		t.Run(name, func(t *testing.T) {
			var dialled atomic.Bool
			dial := func(ctx context.Context) (net.Conn, error) {
				if dialled.Swap(true) {
					return app(ctx)
				}
				return nil, test.firstDial
			}
			b := new(bill)
			g := newRigWith(t, dial, Options{Meter: func(string) Counter { return b }}, admission.Limits{})
			g.get(newClient(t, 1), "/").text()
			eventually(t, "the request to end", b.ended.Load)
			if got := [2]int64{b.requests.Load(), b.out.Load()}; got != test.want {
				t.Errorf("the requests and the bytes sent are %v, want %v", got, test.want)
			}
		})
	}
}
