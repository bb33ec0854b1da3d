package admission

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Drain returns once every pass that is out at the call has left or been cut.
// Streams are cut after streamGrace, and everything when ctx ends. It does not
// wait for a request that it has cut, so a stalled client cannot delay it.
func (d *Queue) Drain(ctx context.Context, streamGrace time.Duration) {
	drain(ctx, d.out(), streamGrace)
}

// Reroute opens the door to a new target. It returns what drains the passes to the old one, as Drain does.
func (d *Queue) Reroute(target Target) func(ctx context.Context, streamGrace time.Duration) {
	d.Open(target)
	old := slices.DeleteFunc(d.out(), func(p *Ticket) bool { return p.target == target })
	return func(ctx context.Context, streamGrace time.Duration) { drain(ctx, old, streamGrace) }
}

func (d *Queue) out() []*Ticket {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.passes))
}

func drain(ctx context.Context, passes []*Ticket, streamGrace time.Duration) {
	grace := time.NewTimer(streamGrace)
	defer grace.Stop()
	for len(passes) > 0 {
		select {
		case <-passes[0].departure():
			passes = passes[1:]
		case <-grace.C:
			for _, p := range passes {
				p.endGrace()
			}
		case <-ctx.Done():
			for _, p := range passes {
				p.mu.Lock()
				p.cut()
				p.mu.Unlock()
			}
			return
		}
	}
}

func (p *Ticket) departure() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gone == nil {
		p.gone = make(chan struct{})
		if p.left {
			close(p.gone)
		}
	}
	return p.gone
}

// endGrace cuts a stream now, and any other pass if it turns into one later.
func (p *Ticket) endGrace() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.overdue = true
	if p.stream {
		p.cut()
	}
}
