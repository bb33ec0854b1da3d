package cluster

import (
	"time"

	"github.com/hashicorp/raft"

	"torpor/internal/core/state"
	"torpor/internal/network/codec"
)

// hostsPerEntry sets the distance between snapshots: at least one log entry for this many hosts.
const hostsPerEntry = 4

type snapshot struct {
	state   *state.State
	taken   chan<- struct{}
	metrics *metrics
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	began, counted := time.Now(), &countedSink{SnapshotSink: sink}
	if err := writeSnapshot(counted, s.state); err != nil {
		s.metrics.failedSnapshots.Inc()
		return err
	}
	s.metrics.snapshots.Observe(time.Since(began).Seconds())
	s.metrics.snapshotSize.Set(float64(counted.bytes))
	return nil
}

type countedSink struct {
	raft.SnapshotSink
	bytes int
}

func (s *countedSink) Write(p []byte) (int, error) {
	s.bytes += len(p)
	return s.SnapshotSink.Write(p)
}

func writeSnapshot(sink raft.SnapshotSink, s *state.State) error {
	if err := codec.WriteRecords(sink, s.Records()); err != nil {
		_ = sink.Cancel() // Raft cancels again, and reports err
		return err
	}
	return sink.Close()
}

func (s snapshot) Release() {
	select {
	case s.taken <- struct{}{}:
	default:
	}
}

// paceSnapshots spaces snapshots out as they grow. At a fixed distance, each
// change would cost more with every host that the cluster has.
func (n *Node) paceSnapshots(least uint64) {
	for {
		conf := n.raft.ReloadableConfig()
		conf.SnapshotThreshold = max(least, uint64(n.State().HostCount()/hostsPerEntry))
		_ = n.raft.ReloadConfig(conf) // every threshold is valid
		select {
		case <-n.fsm.snapshotted:
		case <-n.closing.Done():
			return
		}
	}
}
