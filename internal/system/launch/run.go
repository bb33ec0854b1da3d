package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/system/custody"
	"torpor/internal/system/failpoint"
	"torpor/internal/system/history"
	"torpor/internal/system/process"
	"torpor/internal/system/replica"
	"torpor/internal/system/upstream"
)

// Spec says what one wake starts.
type Spec struct {
	Serial uint64
	// Build is the id of the folder.
	Build  string
	Config config.Config
	// Trial is set if the build has not passed on the host yet.
	Trial *Trial
	// Seated is closed once the node has room for the host.
	Seated <-chan struct{}
	// Patience bounds the wait for that room and for a turn to start.
	Patience time.Duration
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

	data *custody.Data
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

// Chore is work on a host's data in place of a wake.
type Chore func(*Run, context.Context) error

// Work begins a chore and returns at once. Stop must follow, as after a wake.
func (h *Host) Work(spec Spec, chore Chore, done func(error)) *Run {
	r, ctx := h.newRun(spec)
	go func() {
		err := chore(r, ctx)
		close(r.started)
		done(err)
	}()
	return r
}

// Evict is the chore that gives up the local copy.
func (r *Run) Evict(ctx context.Context) error { return r.data.Evict(ctx) }

// Restore is the chore that puts the data back to a point.
func (r *Run) Restore(ctx context.Context, transition claim.Restoring) error {
	return r.data.Restore(ctx, transition)
}

// Land is the chore that ends a move without starting the app.
func (r *Run) Land(ctx context.Context) error { return r.data.LandAsleep(ctx) }

// GiveUp is the chore that drops the copy of a host that has left.
func (r *Run) GiveUp(ctx context.Context, last uint64) error { return r.data.GiveUp(ctx, last) }

// Open readies the data and an empty process tree, with replication running.
func (r *Run) Open(ctx context.Context) (err error) {
	if r.spec.Prepare == nil {
		return fault.New(fault.Conflict, "%s has no build to run", r.name)
	}
	if r.env, err = r.spec.Prepare(ctx); err != nil {
		return err
	}
	err = r.data.Open(ctx, custody.Steps{Mount: r.makeTree, Seed: func() (history.Meta, error) { return r.seed(ctx) }})
	if err == nil {
		r.attached = r.data.Replica()
		r.attached.Run(r.freezer)
	}
	return err
}

func (r *Run) start(ctx context.Context) (err error) {
	if err := r.awaitTurn(ctx); err != nil {
		return err
	}
	defer r.turns.giveBack()
	if t := r.spec.Trial; t != nil && t.Blank && !t.Admitted {
		if err := t.Begin(ctx, claim.Position{}); err != nil {
			return err
		}
	}
	if err := r.Open(ctx); err != nil {
		return err
	}
	return r.startApp(ctx)
}

func (r *Run) startApp(ctx context.Context) (err error) {
	if err := r.mark(ctx); err != nil {
		return err
	}
	if err := r.migrate(ctx); err != nil {
		return err
	}
	failpoint.Hold(ctx, "migrated", r.name)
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
	if err := r.data.Land(ctx); err != nil {
		return err
	}
	return r.spec.Passed(ctx, r.attached.Status().Position)
}

// treeIDs names the trees that an incarnation can have: one, and a second during
// an overlap. So a proof about those covers whichever wake it was, whatever the record says.
func (h *Host) treeIDs() [2]string { return [2]string{h.incarnation, h.incarnation + "-2"} }

func (r *Run) makeTree() (err error) {
	spec := process.Spec{
		ID: r.treeIDs()[0], Serial: r.spec.Serial, Memory: r.spec.Config.Limits.Memory,
		DataDir: r.dir.Data(), BuildDir: r.builds.Path(r.spec.Build), ScratchDir: r.dir.Scratch(),
	}
	if r.spare {
		spec.ID, spec.ScratchDir = r.treeIDs()[1], r.dir.Spare()
	}
	if r.tree, err = r.runtime.NewTree(spec); err != nil {
		return err
	}
	r.freezer.add(r.tree)
	r.data.Right().Guard(r.alive, &guarded{r.freezer})
	if r.endpoint, err = r.tree.Listen(r.spec.Config.Listen); err != nil {
		return err
	}
	r.pool, r.probes = upstream.NewPool(r.dial), upstream.NewPool(r.endpoint.Dial)
	return nil
}

// dial connects to the app through the gate.
func (r *Run) dial(ctx context.Context) (net.Conn, error) {
	conn, err := r.endpoint.Dial(ctx)
	if err != nil {
		return nil, err
	}
	return r.gate(conn), nil
}

func (r *Run) gate(conn net.Conn) net.Conn { return r.attached.Gate(conn.(replica.Socket)) }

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

func failure(reason lifecycle.Reason, format string, args ...any) error {
	return lifecycle.Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// explain makes err fit to show. One that names no reason is the node's own.
func (r *Run) explain(err error) lifecycle.Failure {
	f, ok := errors.AsType[lifecycle.Failure](err)
	if !ok {
		f = lifecycle.Failure{Reason: lifecycle.NodeError, Message: fmt.Sprintf("the node could not wake %s: %v", r.name, err)}
		if code := fault.CodeOf(err); code == fault.NotSaved || code == fault.DataDamaged || code == fault.StoreUnavailable || code == fault.NoQuorum {
			f.Reason = lifecycle.Reason(code)
		}
	}
	f.Message = names.ShortApp(r.spec.Config.Name) + ": " + f.Message
	return f
}

// Provenance says where the data came from. It is valid after Ready.
func (r *Run) Provenance() custody.Provenance { return r.data.Provenance() }

// Serving reports whether the app passed its probe and has not been seen to exit.
func (r *Run) Serving() bool { return r.serving.Load() }

// Transport reaches the app. It is valid after Ready.
func (r *Run) Transport() http.RoundTripper { return transport{r} }

// PID returns the app's process id while it serves, and otherwise zero.
func (r *Run) PID() int {
	if !r.Serving() {
		return 0
	}
	return r.app.PID()
}

// Busy reports whether the app holds itself awake, or is being observed.
func (r *Run) Busy() bool { return r.Serving() && (r.tally.observed.Load() || r.tree.Busy()) }
