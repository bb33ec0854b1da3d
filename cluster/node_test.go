package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/rollout"
	"torpor/internal/core/state"
	"torpor/internal/network/codec"
	pb "torpor/messages"
)

// generation only rises, whichever member asks and however far behind it is.
var generation atomic.Uint64

// nextFence is a command that always changes the host.
func nextFence() state.Command {
	return state.RaiseFence{Host: host, Fence: claim.Fence{Generation: generation.Add(1)}}
}

// raiseFences adds more entries than a snapshot leaves in the log.
func (m *member) raiseFences() {
	for range 2 * trailing {
		m.commit(nextFence())
	}
}

// compact takes a snapshot, which cuts the log, and returns the snapshot's folder.
func (m *member) compact() string {
	conf := m.raft.ReloadableConfig()
	conf.TrailingLogs = trailing
	check(m.t, m.raft.ReloadConfig(conf))
	future := m.raft.Snapshot()
	check(m.t, future.Error())
	meta, data, err := future.Open()
	check(m.t, err)
	check(m.t, data.Close())
	return filepath.Join(m.dir, "snapshots", meta.ID)
}

func (m *member) contents() []byte {
	var out bytes.Buffer
	check(m.t, codec.WriteRecords(&out, m.State().Records()))
	return out.Bytes()
}

func (m *member) survivesARestart() {
	m.t.Helper()
	before := m.contents()
	check(m.t, m.restart())
	if c, err := m.State().Find(host); err != nil || !c.Fence.Raised() || !bytes.Equal(m.contents(), before) {
		m.t.Fatalf("the state changed in a restart; the host is %+v (%v)", c, err)
	}
}

func (m *member) firstEntry() uint64 {
	first, err := m.store.FirstIndex()
	check(m.t, err)
	return first
}

func TestAppsHostsAndFencesSurviveARestart(t *testing.T) {
	m := founded(t)
	m.raiseFences()
	m.survivesARestart()
}

func TestASnapshotAndTheLogAfterItSurviveARestart(t *testing.T) {
	m := founded(t)
	m.raiseFences()
	m.compact()
	if m.firstEntry() <= trailing {
		t.Fatalf("the log still starts at %d", m.firstEntry())
	}
	m.survivesARestart()
	m.raiseFences()
	m.survivesARestart()
}

func TestALongLogIsCutUnasked(t *testing.T) {
	m := founded(t)
	m.stop()
	check(t, m.start(trailing))
	m.raiseFences()
	for poll := time.Tick(10 * time.Millisecond); m.firstEntry() == 1; <-poll {
		check(t, m.ctx.Err())
	}
	m.survivesARestart()
}

func TestADamagedSnapshotIsMadeUpForOrRefusedButNeverLosesChanges(t *testing.T) {
	m := founded(t)
	damage := func(snapshot string) {
		check(t, os.WriteFile(filepath.Join(snapshot, "state.bin"), []byte("damage"), 0o600))
	}
	m.raiseFences()
	m.compact()
	m.commit(nextFence())
	damage(m.compact())
	m.survivesARestart()

	m.compact()
	m.raiseFences()
	damage(m.compact())
	if err := m.restart(); err == nil || !strings.Contains(err.Error(), m.dir) {
		t.Fatalf("with a gap between the good snapshot and the log: %v", err)
	}
}

func TestASnapshotWithoutItsLogIsRefused(t *testing.T) {
	m := founded(t)
	m.compact()
	m.raiseFences()
	m.stop()
	check(t, os.Remove(filepath.Join(m.dir, "log.db")))
	for range 2 {
		if err := m.restart(); err == nil || !strings.Contains(err.Error(), "log.db") {
			t.Fatalf("got %v, want a refusal that names the log", err)
		}
	}
}

func TestAfterAnUnreadableEntryNothingIsAppliedOrCutEvenAcrossARestart(t *testing.T) {
	newer, err := proto.Marshal(&pb.Entry{Format: 200})
	check(t, err)
	for name, entry := range map[string][]byte{"newer": newer, "damaged": {0xff}} {
		t.Run(name, func(t *testing.T) {
			m := founded(t)
			before := m.contents()
			future := m.raft.Apply(entry, 0)
			check(t, future.Error())
			naming := fmt.Sprintf("entry %d of the Raft log", future.Index())
			select {
			case err := <-m.Failed():
				if !strings.Contains(err.Error(), naming) || errors.Is(err, codec.ErrNewer) != (name == "newer") {
					t.Errorf("the failure is %v", err)
				}
			default:
				t.Error("no failure is reported")
			}
			if _, err := m.Propose(m.ctx, nextFence()); fault.CodeOf(err) != fault.NoQuorum {
				t.Errorf("a command that is in the log but not applied gave %v, want an unknown outcome", err)
			}
			if m.raft.Snapshot().Error() == nil {
				t.Error("a snapshot passes over the entry")
			}
			if err := m.restart(); err == nil || !strings.Contains(err.Error(), naming) || m.Leading() {
				t.Errorf("after a restart: %v, leading %t", err, m.Leading())
			}
			if !bytes.Equal(m.contents(), before) {
				t.Error("the state moved on")
			}
		})
	}
}

func TestASnapshotThatFailsPartwayPublishesNothing(t *testing.T) {
	whole, f := founded(t).contents(), newFSM(newMetrics(nil))
	if err := f.Restore(io.NopCloser(bytes.NewReader(whole[:len(whole)-1]))); err == nil || f.current.Load().Meta().Index != 0 {
		t.Errorf("got %v and %+v", err, f.current.Load().Meta())
	}
}

func TestARefusalKeepsItsCodeAndAClosedNodeLeavesTheOutcomeUnknown(t *testing.T) {
	m := founded(t)
	expect := func(cmd state.Command, want fault.Code) {
		t.Helper()
		if _, err := m.Propose(m.ctx, cmd); fault.CodeOf(err) != want || m.ctx.Err() != nil {
			t.Fatalf("%+v gave %v, want %s", cmd, err, want)
		}
	}
	expect(state.RaiseFence{Host: host}, fault.FenceGeneration)
	expect(state.RaiseFence{Host: host, Fence: claim.Fence{Generation: 1, Owner: "\xff"}}, fault.Invalid)
	m.stop()
	for range 20 {
		expect(nextFence(), fault.NoQuorum)
	}
}

func TestASlowWatcherDelaysNoCommandAndMissesNoChange(t *testing.T) {
	m := founded(t)
	ctx, stop := context.WithCancel(m.ctx)
	defer stop()
	var batches []Changes
	m.Watch(ctx, func(changes Changes) {
		batches = append(batches, changes)
		if len(batches) > 1 {
			stop()
			return
		}
		m.commit(nextFence(), state.FinishRollout{App: "default/notes", Rollout: "r1", From: rollout.Swapping})
	})
	if len(batches) < 2 || !batches[0].All || !batches[1].Hosts[host.Name] || !batches[1].Apps["default/notes"] {
		t.Errorf("the watcher saw %+v", batches)
	}
}
