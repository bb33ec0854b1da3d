package edge

import (
	"io"
	"sync/atomic"
)

// Meter returns the Counter for one request to the host that has the name. It returns nil if no host has.
type Meter func(name string) Counter

// Counter takes one host's requests and their bytes. End follows each call of the Meter.
type Counter interface {
	Requested()
	Received(bytes int64)
	Sent(bytes int64)
	End()
}

// traffic counts a request's bodies as they flow, and all that passes through its tunnel.
type traffic struct {
	in, out atomic.Int64
	// counter is nil until the request is admitted or gets a static file.
	counter Counter
	// counted is set once the request has gone to the app or got its file. So what Torpor refuses is not the host's usage.
	counted bool
}

// begin may be repeated. It precedes every read of the request's body.
func (t *traffic) begin(meter Meter, host string) {
	if t.counter == nil && meter != nil {
		t.counter = meter(host)
	}
}

// count follows begin, and precedes the answer's body. It may be repeated.
func (t *traffic) count() {
	if t.counter != nil && !t.counted {
		t.counted = true
		t.counter.Requested()
	}
}

func (t *traffic) received(bytes int64) {
	t.in.Add(bytes)
	if t.counter != nil {
		t.counter.Received(bytes)
	}
}

func (t *traffic) sent(bytes int64) {
	t.out.Add(bytes)
	if t.counted {
		t.counter.Sent(bytes)
	}
}

func (t *traffic) end() {
	if t.counter != nil {
		t.counter.End()
	}
}

// countedReader is the client's side of a tunnel.
type countedReader struct {
	io.Reader
	traffic *traffic
}

func (r countedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.traffic.received(int64(n))
	return n, err
}
