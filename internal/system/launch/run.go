package launch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/names"
	"torpor/internal/system/hostdir"
	"torpor/internal/system/ident"
	"torpor/internal/system/process"
	"torpor/internal/system/upstream"
)

// Spec says what one wake starts.
type Spec struct {
	Serial uint64
	Build  string
	Config config.Config
	// HasData is true if a client may ever have reached the host.
	HasData bool
	// Passed runs between the probe and the report that the host is ready.
	Passed func(context.Context) error
}

// Reports takes the news of a run. Failed comes instead of Ready or after it,
// and neither comes once Stop has been called.
type Reports struct {
	Ready  func()
	Failed func(lifecycle.Failure)
}

// Run is one wake. Whatever becomes of it, it owns its processes until Stop succeeds.
type Run struct {
	*Host
	spec   Spec
	cancel context.CancelFunc
	// started is closed when the start has returned. Until then the fields below are its own.
	started chan struct{}
	serving atomic.Bool

	record   hostdir.Record
	hasSlot  bool
	tree     *process.Tree
	endpoint *process.Endpoint
	pool     *upstream.Pool
	app      *child
	sidecar  *child
	children []*child

	stopping sync.Mutex
	proof    lifecycle.Proof
}

// Start begins a wake and returns at once.
func (h *Host) Start(spec Spec, reports Reports) *Run {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Run{Host: h, spec: spec, cancel: cancel, started: make(chan struct{})}
	go func() {
		err := r.start(ctx)
		r.serving.Store(err == nil)
		close(r.started)
		if err == nil && ctx.Err() == nil {
			reports.Ready()
			err = r.watch(ctx)
			r.serving.Store(false)
		}
		if ctx.Err() == nil {
			reports.Failed(r.explain(err))
		}
	}()
	return r
}

// Earlier returns the wake that the host's record tells of, so that it can be stopped.
func (h *Host) Earlier() *Run {
	r := &Run{Host: h, cancel: func() {}, started: make(chan struct{})}
	close(r.started)
	return r
}

func (r *Run) start(ctx context.Context) (err error) {
	if r.hasSlot = r.awake.try(); !r.hasSlot {
		return failure(lifecycle.TooManyAwake, "the node has %d hosts awake, which is its limit (--max-awake)", r.limits.Awake)
	}
	if err := r.waking.take(ctx); err != nil {
		return err
	}
	defer r.waking.give()
	if err := r.prepare(); err != nil {
		return err
	}
	if err := r.runHooks(ctx); err != nil {
		return err
	}
	if r.app, err = r.spawn("app", r.spec.Config.Run); err != nil {
		return failure(lifecycle.StartFailed, "the app did not start: %v", err)
	}
	if len(r.spec.Config.Sidecar) > 0 {
		if r.sidecar, err = r.spawn("sidecar", r.spec.Config.Sidecar); err != nil {
			return failure(lifecycle.StartFailed, "the sidecar did not start: %v", err)
		}
	}
	if err := r.probe(ctx); err != nil {
		return err
	}
	return r.spec.Passed(ctx)
}

// prepare records, before any process exists, that the host is no longer
// cleanly stopped. The empty tree is made while the disk flushes that.
func (r *Run) prepare() (err error) {
	if r.record, err = r.dir.Read(); err != nil {
		return err
	}
	if r.record.Proof == "" {
		return fmt.Errorf("wake %s is not proven over", r.record.Wake)
	}
	if err := r.checkData(); err != nil {
		return err
	}
	r.record.Wake, r.record.Boot, r.record.Proof = ident.New(), r.boot, ""
	note, noted := r.record, make(chan error, 1)
	go func() { noted <- r.dir.Write(&note) }()
	err = errors.Join(r.makeTree(), <-noted)
	r.record = note
	return err
}

func (r *Run) makeTree() (err error) {
	r.tree, err = r.runtime.NewTree(process.Spec{
		ID: r.record.Wake, Serial: r.spec.Serial, Memory: r.spec.Config.Limits.Memory,
		DataDir: r.dir.Data(), BuildDir: r.builds.Path(r.spec.Build), ScratchDir: r.dir.Scratch(),
	})
	if err != nil {
		return err
	}
	if r.endpoint, err = r.tree.Listen(r.spec.Config.Listen); err != nil {
		return err
	}
	r.pool = upstream.NewPool(r.endpoint.Dial)
	return nil
}

// watch returns when the app or its sidecar exits, or the run is stopped.
func (r *Run) watch(ctx context.Context) error {
	select {
	case <-r.app.Done():
		return r.died(r.app, lifecycle.Crashed, "while it was serving", "")
	case <-r.sidecar.done():
		return r.died(r.sidecar, lifecycle.Crashed, "while the app was serving", "")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func failure(reason lifecycle.Reason, format string, args ...any) error {
	return lifecycle.Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// explain makes err fit to show. One that names no reason is the node's own.
func (r *Run) explain(err error) lifecycle.Failure {
	f, ok := errors.AsType[lifecycle.Failure](err)
	if !ok {
		f = lifecycle.Failure{Reason: lifecycle.NodeError, Message: fmt.Sprintf("the node could not wake %s: %v", r.name, err)}
	}
	f.Message = names.ShortApp(r.spec.Config.Name) + ": " + f.Message
	return f
}

// Serving reports whether the app passed its probe and has not been seen to exit.
func (r *Run) Serving() bool { return r.serving.Load() }

// Transport reaches the app. It is valid after Ready.
func (r *Run) Transport() http.RoundTripper { return r.pool }

// PID returns the app's process id while it serves, and otherwise zero.
func (r *Run) PID() int {
	if !r.Serving() {
		return 0
	}
	return r.app.PID()
}

// Busy reports whether the app holds itself awake.
func (r *Run) Busy() bool { return r.Serving() && r.tree.Busy() }
