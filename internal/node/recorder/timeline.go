package recorder

import (
	"fmt"
	"sync/atomic"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/core/timeline"
	"torpor/internal/machine/hostlog"
)

// gatherFor is how long routine events wait for others before they go to the store.
const gatherFor = 10 * time.Second

// Timeline takes one host's events, and notes each in the host's log too.
//
// A wake that neither writes nor fails calls the store only if it outlasts gatherFor, and never once it is over.
// The events that are left go there with the next merge, or when the host leaves.
type Timeline struct {
	recorder *Recorder
	ref      state.HostRef
	log      *hostlog.Log
	// wrote is set if the host has saved data since it last stopped or hibernated.
	wrote atomic.Bool
}

// Timeline returns a handle, and touches no file.
func (r *Recorder) Timeline(ref state.HostRef, log *hostlog.Log) *Timeline {
	return &Timeline{recorder: r, ref: ref, log: log}
}

// Record adds an event that has just happened on this node.
func (t *Timeline) Record(event timeline.Event) {
	event.Time, event.Node = time.Now().UTC(), t.recorder.cfg.Name
	_ = t.recorder.add(t.ref, timeline.Merge([]timeline.Event{event})...) // a full disk must not stop the host
	t.log.Note(event.Text)
	switch {
	case event.Reason != "":
		t.recorder.MergeSoon(t.ref)
	case t.wrote.Load():
		t.recorder.schedule(t.ref, gatherFor)
	case event.Kind == timeline.Wake || event.Kind == timeline.Thaw:
		t.recorder.scheduleWhileAwake(t.ref, gatherFor)
	}
	if event.Kind == timeline.Stop || event.Kind == timeline.Hibernate {
		t.recorder.fellAsleep(t.ref)
		t.wrote.Store(false)
	}
}

// Note records an event of no particular kind.
func (t *Timeline) Note(text string) { t.Record(timeline.Event{Kind: timeline.Note, Text: text}) }

// EpochBegan records a new epoch. The host may have come with it from another node, whose events are then fetched.
func (t *Timeline) EpochBegan(epoch uint64, cause string) {
	t.Record(timeline.Event{Kind: timeline.Epoch, Text: fmt.Sprintf("epoch %d begins (%s)", epoch, cause)})
	if epoch > 1 {
		t.recorder.MergeSoon(t.ref)
	}
}

// DataSaved says that the host has written to the store.
func (t *Timeline) DataSaved() {
	if !t.wrote.Swap(true) {
		t.recorder.schedule(t.ref, gatherFor)
	}
}
