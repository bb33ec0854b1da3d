package wake

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/process"
	"torpor/internal/network/upstream"
	"torpor/internal/node/hostdata"
	"torpor/internal/storage/replica"
)

// Spec says what one wake starts.
type Spec struct {
	Serial uint64
	// Build is the id of the folder.
	Build  string
	Config config.Config
	// Trial is set if the build has not passed on the host yet.
	Trial *Trial
	// SlotGranted is closed once the node has room for the host.
	SlotGranted <-chan struct{}
	// SlotTimeout bounds the wait for that room and for a turn to start.
	SlotTimeout time.Duration
	// Prepare fetches the build, and returns the operator's variables with the secrets opened.
	Prepare func(context.Context) ([]claim.Variable, error)
	// Passed runs between the probe and the report that the host is ready. It is given the newest point.
	Passed func(context.Context, claim.Position) error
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
	spec Spec
	env  []claim.Variable
	// alive ends when the stop begins.
	alive  context.Context
	cancel context.CancelFunc
	// started is closed when the start has returned. Until then the fields below are its own.
	started            chan struct{}
	serving, unhealthy atomic.Bool
	// freezes counts each Freeze and each thaw, so it is odd in between.
	freezes atomic.Uint64

	data *hostdata.Data
	// attached outlasts the data's own hold on it, which a stop may drop under a late reader.
	attached *replica.Replica
	freezer  *freezer
	// spare is set if the run has the second of the host's two places for a tree.
	spare    bool
	tally    tally
	tree     *process.Tree
	endpoint *process.Endpoint
	// pool carries clients. probes passes no gate, since no client sees its answers.
	pool, probes *upstream.Pool
	app          *child
	sidecar      *child
	children     []*child

	stopping sync.Mutex
	proof    lifecycle.Proof
	// other is the run that shares the data during an overlap, until it is gone.
	other atomic.Pointer[Run]
	// earlier had this run's place, and may not be gone yet.
	earlier *Run
}

func (h *Host) newRun(spec Spec) (*Run, context.Context) {
	ctx, cancel := context.WithCancel(context.Background())
	ref := state.HostRef{Name: h.name, Incarnation: h.incarnation}
	return &Run{Host: h, spec: spec, alive: ctx, cancel: cancel, started: make(chan struct{}), freezer: new(freezer), data: h.keeper.Data(ref, h.Log, spec.Build, spec.Config)}, ctx
}

// Start begins a wake and returns at once.
func (h *Host) Start(spec Spec, reports Reports) *Run {
	r, ctx := h.newRun(spec)
	go func() { r.serve(ctx, r.start(ctx), reports) }()
	return r
}

// serve reports on a start that has returned err, and then on the end of the app.
func (r *Run) serve(ctx context.Context, err error, reports Reports) {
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
}

// Earlier returns the wake that the host's record tells of, so that it can be stopped.
func (h *Host) Earlier(spec Spec) *Run {
	r, _ := h.newRun(spec)
	close(r.started)
	return r
}

// watch returns when the app or its sidecar exits, its trial fails, or the run is stopped.
func (r *Run) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.spec.Config.Watchdog.Interval > 0 {
		go (&pulse{run: r}).keep(ctx)
	}
	select {
	case err := <-r.observe(ctx):
		return err
	case <-r.app.Done():
		return r.died(r.app, lifecycle.Crashed, "while it was serving", "")
	case <-r.sidecar.done():
		return r.died(r.sidecar, lifecycle.Crashed, "while the app was serving", "")
	case <-r.attached.Broken():
		return failure(lifecycle.NotSaved, "the app is stopped because its changes cannot be saved: %v", r.attached.Err())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Provenance says where the data came from. It is valid after Ready.
func (r *Run) Provenance() hostdata.Provenance { return r.data.Provenance() }

// Serving reports whether the app passed its probe and has not been seen to exit.
func (r *Run) Serving() bool { return r.serving.Load() }

// PID returns the app's process id while it serves, and otherwise zero.
func (r *Run) PID() int {
	if !r.Serving() {
		return 0
	}
	return r.app.PID()
}

// Busy reports whether the app holds itself awake, or is being observed.
func (r *Run) Busy() bool { return r.Serving() && (r.tally.observed.Load() || r.tree.Busy()) }

// Save returns once the store has what a run that serves has written.
func (r *Run) Save(ctx context.Context) error { return r.attached.Save(ctx) }

// Memory returns what the processes of a run that serves use.
func (r *Run) Memory() int64 { return r.tree.Memory() }
