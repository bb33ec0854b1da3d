package edge

import (
	"io"
	"sync/atomic"
)

// Meter counts one request for the host that has the name. It returns nil if no host has.
type Meter func(name string) Counter

// Counter takes the bytes of one host's requests. Each request ends with End.
type Counter interface {
	Received(bytes int64)
	Sent(bytes int64)
	End()
}

// traffic counts a request's bodies as they flow, and all that passes through its tunnel.
type traffic struct {
	in, out atomic.Int64
	// counter is nil until the request goes to the app or gets a static file. So what Torpor refuses is not the host's usage.
	counter Counter
}

// begin may be repeated. It precedes every read of the request's body.
func (t *traffic) begin(meter Meter, host string) {
	if t.counter == nil && meter != nil {
		t.counter = meter(host)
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
	if t.counter != nil {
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
