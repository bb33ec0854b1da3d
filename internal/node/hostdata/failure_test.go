package hostdata

import (
	"context"
	"fmt"
	"testing"
)

// counted marks the calls of the work under test, as against those of background work.
type counted struct{}

// failNth fails the nth counted call, and with forGood every call after it.
// It returns a function that tells which call that was, if it came.
func (r *rig) failNth(n int, forGood bool) (struck func() string) {
	var which string
	r.setFail(func(ctx context.Context, what string) error {
		if ctx.Value(counted{}) != nil {
			n--
			if n == 0 {
				which = what
				return errInjected
			}
		}
		if forGood && which != "" {
			return errInjected
		}
		return nil
	})
	return func() string {
		r.world.mu.Lock()
		defer r.world.mu.Unlock()
		return which
	}
}

type work func(context.Context, *Data) error

func TestNoFailedCallLosesAcknowledgedDataOrReusesAnEpoch(t *testing.T) {
	open := func(r *rig) work { return func(ctx context.Context, d *Data) error { return d.Open(ctx, r.steps()) } }
	evict := func(ctx context.Context, d *Data) error { return d.Evict(ctx) }
	for name, prepare := range map[string]func(*rig) work{
		"create":          open,
		"wake from store": func(r *rig) work { r.live(1); r.evict(); return open(r) },
		"recover":         func(r *rig) work { r.write(r.wake(), 1); r.restart(); return finish },
		"evict":           func(r *rig) work { r.live(1); return evict },
		"repair":          func(r *rig) work { r.live(1); r.lose(r.roundKey(2)); r.reboot(); return evict },
		"restore": func(r *rig) work {
			r.live(1)
			early := r.claim().Source
			r.live(1)
			transition := r.beginRestore(early)
			return func(ctx context.Context, d *Data) error {
				err := d.Restore(ctx, transition)
				if !r.giveUp() {
					r.written = 1
				}
				return err
			}
		},
	} {
		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, crash=%t", name, crash), func(t *testing.T) {
				t.Parallel()
				n := 1
				for failOnce(t, prepare, n, crash) {
					n++
				}
				if n < 5 && !t.Failed() {
					t.Fatalf("only %d calls were failed", n-1)
				}
			})
		}
	}
}

// failOnce reports whether the work got as far as its nth call. A crash leaves
// the rest to the next daemon; otherwise this one stops the host as usual.
func failOnce(t *testing.T, prepare func(*rig) work, n int, crash bool) (reached bool) {
	t.Run(fmt.Sprint(n), func(t *testing.T) {
		r := newRig(t)
		do := prepare(r)
		struck, d := r.failNth(n, crash), r.data()
		err := do(context.WithValue(t.Context(), counted{}, true), d)
		reached = struck() != ""
		if !reached {
			r.must(err)
		}
		t.Logf("failed %q, which gave: %v", struck(), err)
		if !crash {
			r.failAt()
			r.sleep(d)
		}
		r.kill()
		r.failAt()
		r.start()
		r.survives()
	})
	return reached
}
