// Package egress is a private network's way out. It ends a host's TCP connections and UDP
// flows in the daemon, and opens their like from the machine, so the machine needs no route or firewall rule.
package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	dialTimeout = time.Minute
	// lastBytes is how long a closing relay goes on with what the host sent before it ended.
	lastBytes = 5 * time.Second
)

// Relay carries one host's traffic.
type Relay struct {
	budget  *Budget
	refusal func(netip.AddrPort) string
	refused func(to netip.AddrPort, why string)
	// ctx ends all flows.
	ctx    context.Context
	cancel context.CancelFunc
	flows  chan struct{}
	work   sync.WaitGroup

	mu sync.Mutex
	// streams counts the TCP connections, and drained is closed when the last one of a closing relay ends.
	streams int
	drained chan struct{}
}

// New returns a relay with nothing to carry. refusal says why a destination is closed, or "". refused hears of each refusal.
func New(budget *Budget, refusal func(netip.AddrPort) string, refused func(to netip.AddrPort, why string)) *Relay {
	r := &Relay{budget: budget, refusal: refusal, refused: refused, flows: make(chan struct{}, budget.perHost)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Close lets open connections finish for a moment, unless ctx has ended, and then ends everything.
func (r *Relay) Close(ctx context.Context) {
	drained := make(chan struct{})
	r.mu.Lock()
	r.drained = drained
	open := r.streams > 0
	r.mu.Unlock()
	if open {
		select {
		case <-drained:
		case <-ctx.Done():
		case <-time.After(lastBytes):
		}
	}
	r.cancel()
	r.work.Wait()
}

func (r *Relay) countStream(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams += change
	if r.streams == 0 && r.drained != nil {
		close(r.drained)
		r.drained = nil
	}
}

// serve runs work, which must return once source is closed.
func (r *Relay) serve(source io.Closer, work func()) {
	r.work.Go(func() {
		stop := context.AfterFunc(r.ctx, func() { _ = source.Close() })
		work()
		stop()
		_ = source.Close() // it is usually closed already
	})
}

func (r *Relay) allows(to netip.AddrPort) bool {
	why := r.refusal(to)
	if why != "" {
		r.refused(to, why)
	}
	return why == ""
}

// Forward leads the connections of a listener in the private network to the same address of the machine.
func (r *Relay) Forward(listener *net.TCPListener) {
	to := listener.Addr().(*net.TCPAddr).AddrPort()
	r.serve(listener, func() {
		for {
			inner, err := listener.AcceptTCP()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				// The daemon is out of descriptors.
				time.Sleep(50 * time.Millisecond)
				continue
			}
			// The host's end is a descriptor of the daemon's too.
			if !r.takeDescriptor(to) {
				kernelStream{inner}.reset()
				continue
			}
			r.work.Go(func() {
				defer r.releaseDescriptor()
				if !r.connect(to, func() (stream, error) { return kernelStream{inner}, nil }) {
					kernelStream{inner}.reset()
				}
			})
		}
	})
}
