package wake

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/process"
	"torpor/internal/network/upstream"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/meter"
	"torpor/internal/storage/replica"
)

// Spec says what one run starts. All of it comes from one version of the replicated state.
type Spec struct {
	// Turn tags the run's reports.
	Turn lifecycle.Turn
	// Claim is nil once the host is gone.
	Claim *claim.Claim
	// Holder is this node's enrollment.
	Holder claim.Holder
	Start  state.Start
	// AppBuild is the present build of the host's app.
	AppBuild buildid.ID
	// SlotGranted is closed once the node has capacity for the host.
	SlotGranted <-chan struct{}
	// SlotTimeout bounds the wait for that capacity and for a start slot.
	SlotTimeout time.Duration
	// AfterDiskFull is set if the host last failed for its use of the disk.
	AfterDiskFull bool
}

func (s Spec) hasBuild() bool { return s.Claim != nil && s.Start.Build != nil }

// Report delivers an event to the host's actor. It is the only way in which a run tells of its progress.
type Report func(lifecycle.Event)

// Run is one wake. Whatever becomes of it, it owns its processes until a stop is proven.
type Run struct {
	*Host
	spec   Spec
	turn   lifecycle.Of
	report Report
	// build is the content id of what the run starts.
	build  string
	config config.Config
	// trial is nil unless the build has yet to pass on the host.
	trial *trialRun
	// onTrial is set while the trial watches the app.
	onTrial atomic.Bool
	env     []claim.Variable
	// alive ends when the stop begins.
	alive  context.Context
	cancel context.CancelFunc
	// aborted ends with Abort, whose failure is its cause. killing is locked until that has killed the processes.
	aborted   context.Context
	abort     context.CancelCauseFunc
	abortOnce sync.Once
	killing   sync.Mutex
	// started is closed when the start has returned. Until then the fields below belong to the start.
	started            chan struct{}
	serving, unhealthy atomic.Bool
	// freezes counts each Freeze and each thaw, so it is odd in between.
	freezes atomic.Uint64
	// refusedForks is the tree's count at the last look.
	refusedForks atomic.Int64
	// startTook is the time from the app's start to its first answer.
	startTook time.Duration
	// hibernationNote says what became of the memory in the latest hibernation.
	hibernationNote atomic.Pointer[string]
	// workingSets has those of the latest hibernations but the first. It is nil until the first thaw from one.
	workingSets atomic.Pointer[[]process.WorkingSet]

	data *hostdata.Data
	// attached is the run's own reference to the replica, since a stop may drop the data's while a reader remains.
	attached *replica.Replica
	freezer  *freezer
	// spare is set if the run has the second of the host's two places for a tree.
	spare    bool
	tally    tally
	tree     *process.Tree
	metered  *meter.Run
	endpoint *process.Endpoint
	// pool carries clients. probes bypasses the gate, since no client sees its answers.
	pool, probes *upstream.Pool
	app          *child
	sidecar      *child
	children     []*child
	crashes      *process.CrashWatch

	stopping sync.Mutex
	proof    lifecycle.Proof
	// other is the run that shares the data during an overlap, until it is gone.
	other atomic.Pointer[Run]
	// earlier had this run's place, and may not be gone yet.
	earlier *Run
}

func (h *Host) newRun(spec Spec, report Report) *Run {
	r := &Run{Host: h, spec: spec, report: report, turn: lifecycle.Of(spec.Turn), started: make(chan struct{}), freezer: new(freezer)}
	r.alive, r.cancel = context.WithCancel(context.Background())
	r.aborted, r.abort = context.WithCancelCause(context.Background())
	if spec.hasBuild() {
		r.build, r.config = spec.Start.Build.ID.Content(), spec.Claim.Config(spec.Start.Build.Config)
	}
	r.data = h.manager.Data(h.ref(), h.Timeline, r.config)
	return r
}

// Earlier returns the wake that the host's record tells of, so that it can be halted.
func (h *Host) Earlier(spec Spec, report Report) *Run {
	r := h.newRun(spec, report)
	close(r.started)
	return r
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

// Busy reports whether the app keeps itself awake, or is on trial.
func (r *Run) Busy() bool { return r.Serving() && (r.onTrial.Load() || r.tree.Busy()) }

// Memory returns what the processes of a run that serves use.
func (r *Run) Memory() int64 { return r.tree.Memory() }

// ProportionalMemory is Memory with the pages that forked processes share counted once.
func (r *Run) ProportionalMemory() int64 { return r.tree.ProportionalMemory() }

// MemoryLimit returns the [limits] memory that the run has, or zero.
func (r *Run) MemoryLimit() int64 { return r.config.Limits.Memory }
