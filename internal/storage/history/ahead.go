package history

import "context"

const (
	maxCallsAhead = 64
	maxBytesAhead = 32 << 20
)

// ahead makes a sequence of store calls before their results are wanted, and
// hands the results over in order.
type ahead[T any] struct {
	ctx    context.Context
	cancel context.CancelFunc
	total  int
	weight func(i int) int64
	call   func(ctx context.Context, i int) (T, error)

	started int
	bytes   int64
	queue   []*pending[T]
}

type pending[T any] struct {
	done   chan struct{}
	weight int64
	value  T
	err    error
}

func runAhead[T any](ctx context.Context, total int, weight func(int) int64, call func(context.Context, int) (T, error)) *ahead[T] {
	ctx, cancel := context.WithCancel(ctx)
	return &ahead[T]{ctx: ctx, cancel: cancel, total: total, weight: weight, call: call}
}

// next may be called total times.
func (a *ahead[T]) next() (value T, err error) {
	if err := a.ctx.Err(); err != nil {
		return value, err
	}
	for a.started < a.total && len(a.queue) < maxCallsAhead && a.bytes < maxBytesAhead {
		i := a.started
		p := &pending[T]{done: make(chan struct{}), weight: a.weight(i)}
		a.started, a.bytes, a.queue = i+1, a.bytes+p.weight, append(a.queue, p)
		go func() {
			defer close(p.done)
			p.value, p.err = a.call(a.ctx, i)
		}()
	}
	p := a.queue[0]
	<-p.done
	a.queue[0] = nil
	a.queue, a.bytes = a.queue[1:], a.bytes-p.weight
	return p.value, p.err
}

// stop returns once no call is running.
func (a *ahead[T]) stop() {
	a.cancel()
	for _, p := range a.queue {
		<-p.done
	}
}
