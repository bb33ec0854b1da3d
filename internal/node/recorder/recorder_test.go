package recorder

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/core/timeline"
	"torpor/internal/machine/hostlog"
	"torpor/internal/storage/store"
)

var ada = state.HostRef{Name: "ada.test", Incarnation: "one"}

func start(t *testing.T) (*Recorder, *Timeline) {
	r := New(Config{Name: "n1", Hosts: t.TempDir()})
	if err := os.Mkdir(string(r.dir(ada)), 0o700); err != nil {
		t.Fatal(err)
	}
	return r, r.Timeline(ada, new(hostlog.Feed).Log(hostlog.Origin{Dir: string(r.dir(ada))}, 1<<10))
}

func TestOnlyAWakeThatWritesFailsOrLastsCallsTheStore(t *testing.T) {
	r, host := start(t)
	for _, c := range []struct {
		steps  string
		merges int
	}{
		{"wake note hibernate thaw stop", 0},
		{"wake write", 1},
		{"write write", 0},
		{"hibernate", 1},
		{"thaw stop", 0},
		{"wake", 1},
		{"note hibernate", 0},
		{"thaw", 1},
		{"write", 1},
		{"stop", 1},
		{"wake stop wake stop", 0},
		{"wake write stop", 1},
		{"crash", 1},
	} {
		for step := range strings.FieldsSeq(c.steps) {
			switch step {
			case "write":
				host.DataSaved()
			case "crash":
				host.Record(timeline.Event{Kind: timeline.Failure, Reason: lifecycle.Crashed})
			default:
				host.Record(timeline.Event{Kind: timeline.Kind(step)})
			}
		}
		if due := r.takeDue(time.Now().Add(time.Hour)); len(due) != c.merges {
			t.Errorf("%s: %d merges are due, want %d", c.steps, len(due), c.merges)
		}
	}
}

func TestTheFileStaysBoundedAndKeepsTheLastFailure(t *testing.T) {
	r, host := start(t)
	host.Record(timeline.Event{Kind: timeline.Failure, Reason: lifecycle.Crashed, Text: "why"})
	for range 4 * timeline.Kept {
		host.Note(strings.Repeat("x", 1000))
	}
	info, err := os.Stat(filepath.Join(string(r.dir(ada)), "timeline"))
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() > 512<<10 {
		t.Errorf("the file has %d bytes", info.Size())
	}
	if oldest, last := r.dir(ada).Timeline()[0], r.Failures(ada).Last(); oldest.Text != "why" || last.Message != "why" {
		t.Errorf("the oldest event is %+v, and the last failure %+v", oldest, last)
	}
}

func TestAMergeIsDroppedOnceTheNodeHearsThatItsHostHasLeft(t *testing.T) {
	stateWith := func(records ...state.Record) *state.State {
		s, err := state.Restore(func(yield func(state.Record, error) bool) {
			for _, record := range records {
				yield(record, nil)
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	on := func(node, region string) state.Host {
		c := new(claim.Claim)
		c.Name, c.Incarnation, c.Holder.Node, c.Region = ada.Name, ada.Incarnation, node, region
		return state.Host{Claim: c}
	}
	for name, latest := range map[string]*state.State{"moved to another region": stateWith(on("f1", "far")), "purged": stateWith()} {
		known := stateWith(on("n1", "far"))
		r := New(Config{
			Name: "n1", Region: "near", Hosts: t.TempDir(), MayStore: func() bool { return true },
			State: func() *state.State { return known }, Refresh: func(context.Context) { known = latest },
			RemoteStore: func(string) store.Store { panic("the store was called for a host that was " + name) },
		})
		r.MergeSoon(ada)
		r.mergeDue(t.Context(), time.Now())
		if due := r.takeDue(time.Now().Add(time.Hour)); len(due) > 0 {
			t.Errorf("the merge of a host that was %s is tried again", name)
		}
	}
}
