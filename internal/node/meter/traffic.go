package meter

import (
	"math"
	"sync/atomic"

	"torpor/internal/core/usage"
)

// retired is the number of users of a Traffic that is no longer collected.
const retired = math.MinInt64 / 2

// Traffic counts one host's requests on this edge. A host with no request since the last collection has none.
type Traffic struct {
	host                     usage.Host
	users, requests, in, out atomic.Int64
}

// Begin returns the counter for one request to the host that has a name, or nil if none has. End must follow.
// For a host that is in use it takes no lock and allocates nothing.
func (m *Meter) Begin(name string) *Traffic {
	c, found := m.cfg.Cluster.State().Resolve(name)
	if !found {
		return nil
	}
	for {
		known, found := m.traffic.Load(c.Incarnation)
		if !found {
			known, _ = m.traffic.LoadOrStore(c.Incarnation, &Traffic{host: usage.HostOf(c)})
		}
		t := known.(*Traffic)
		if t.users.Add(1) > 0 {
			return t
		}
		m.traffic.CompareAndDelete(c.Incarnation, t)
	}
}

// Requested counts the request.
func (t *Traffic) Requested() { t.requests.Add(1) }

// Received counts bytes from the client.
func (t *Traffic) Received(bytes int64) { t.in.Add(bytes) }

// Sent counts bytes to the client.
func (t *Traffic) Sent(bytes int64) { t.out.Add(bytes) }

// End says that a request will count no more.
func (t *Traffic) End() { t.users.Add(-1) }

func (m *Meter) collectTraffic() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, known := range m.traffic.Range {
		t := known.(*Traffic)
		// It is retired before it is read, so nothing is added after the last reading.
		if t.users.CompareAndSwap(0, retired) {
			m.traffic.CompareAndDelete(t.host.Incarnation, t)
		}
		m.count(t.host, usage.Counts{Requests: t.requests.Swap(0), BytesIn: t.in.Swap(0), BytesOut: t.out.Swap(0)})
	}
}
