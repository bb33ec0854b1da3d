package router

import (
	"time"

	"torpor/actors/host"
	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/hostlog"
	"torpor/internal/network/rpc"
)

// The messages that reach a host's actor from other nodes. Any member may wake
// a host, as any client may. Only a control node may ask for more.
var (
	wakeCall     = rpc.Declare[wakeAsk, woken]("Wake", rpc.Members).Eager()
	describeCall = rpc.Declare[describeAsk, descriptions]("Describe", rpc.Members)
	askCall      = rpc.Declare[hostAsk, hostAnswer]("Ask", rpc.Controls)
	orderCall    = rpc.Declare[hostOrder, rpc.Nothing]("Order", rpc.Controls)
	compareCall  = rpc.Declare[compareAsk, comparison]("Compare", rpc.Controls)
	runningCall  = rpc.Declare[runningAsk, runningHosts]("Running", rpc.Members)
	censusCall   = rpc.Declare[rpc.Nothing, host.Census]("TakeCensus", rpc.Members)
	logsCall     = rpc.DeclareStream[logsAsk, hostlog.Batch]("ReadLogs", rpc.Controls)
	examineCall  = rpc.Declare[examineAsk, examination]("Examine", rpc.Controls)
	testCall     = rpc.Declare[testAsk, testResult]("Test", rpc.Controls)
	copyCall     = rpc.Declare[copyAsk, rpc.Nothing]("CopyAhead", rpc.Controls)
	postCall     = rpc.Declare[postAsk, rpc.Nothing]("Post", rpc.Controls)
)

type wakeAsk struct {
	Host   state.HostRef
	Holder claim.Holder
	// Path is set only for a quiet path, which wakes no host.
	Path string
	// Version is the claim's version in the edge's copy of the state.
	Version uint64
	// NoWake and Cause are as in admission.Request.
	NoWake bool
	Cause  string
}

type woken struct {
	Waited, Quiet bool
	Refusal       string
	RetryAfter    time.Duration
}

type hostAsk struct {
	Host   state.HostRef
	Holder claim.Holder
	Goal   lifecycle.Goal
	Build  buildid.Start
	Fence  claim.Fence
	Detach bool
	// Operation is the one in the queue that asks, if any.
	Operation uint64
	IfEmpty   bool
}

type compareAsk struct {
	Host   state.HostRef
	Holder claim.Holder
	Point  claim.Position
}

type comparison struct{ Revertible bool }

type hostAnswer struct {
	Stop    claim.Stop
	Proof   lifecycle.Proof
	Failure lifecycle.Failure
}

// hostOrder names a duty, or else a transition.
type hostOrder struct {
	Host       state.HostRef
	Holder     claim.Holder
	Transition string
	Duty       claim.Duty
}

type describeAsk struct{ Hosts []state.HostRef }

type descriptions struct{ Hosts []host.Description }

// examineAsk has the time awake after which a host is reported as old.
type examineAsk struct{ Age time.Duration }

type examination struct{ Hosts []host.Symptoms }

type testAsk struct {
	Host           state.HostRef
	Holder         claim.Holder
	Build, Command string
}

type testResult struct{ Failure lifecycle.Failure }

type logsAsk struct {
	App   string
	Query hostlog.Query
}

type runningAsk struct{ App string }

type runningHosts struct{ Hosts []host.RunningHost }

type postAsk struct {
	Holder claim.Holder
	Call   state.ScheduledCall
}

type copyAsk struct {
	Host   state.HostRef
	Holder claim.Holder
}
