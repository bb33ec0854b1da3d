package meter

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"torpor/internal/core/usage"
	"torpor/internal/machine/wait"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/ledger"
)

const (
	// sendEvery bounds what a crash loses.
	sendEvery  = 30 * time.Second
	putTimeout = 10 * time.Second
	// flushTimeout is how long a report waits for a node's usage to be stored, and lastFlushTimeout how long a shutdown does.
	// measureTimeout is the part of each that is for sizes.
	flushTimeout     = 8 * time.Second
	lastFlushTimeout = 4 * time.Second
	measureTimeout   = 2 * time.Second
	// writerLife is far below the time for which a ledger remembers a writer.
	writerLife = 30 * usage.OneDay
	// A node that has stored foldAtBytes since the last regular fold folds early, since each report reads all batches into memory.
	// A batch weighs at least leastWeight, for the read that it costs.
	foldAtBytes = 2 << 20
	leastWeight = 32 << 10
)

// flushAsk names what a report covers: usage before a time, of the hosts with a name or with "" of all.
type flushAsk struct {
	Before int64
	Host   string
}

var (
	putCall   = rpc.Declare[ledger.Batch, rpc.Nothing]("PutUsage", rpc.Members).Eager()
	flushCall = rpc.Declare[flushAsk, rpc.Nothing]("FlushUsage", rpc.Controls).Eager()
)

// sender has the batches that are on their way.
type sender struct {
	// unsentFrom is the hour before which all that was counted is in the store.
	unsentFrom atomic.Int64
	// turn is full during a send, and guards what follows.
	turn chan struct{}
	// A writer's batches all go to one region, since only one ledger can tell that a batch is a repeat.
	writer *ledger.Writer
	region string
	queue  []queued
	// began is the hour of the oldest usage that no batch has, which is where a gap begins if a new writer's first batch is lost.
	began usage.Instant
	// onDisk is set while the file of unsent batches exists.
	onDisk bool
}

// queued is a batch with the region that it is for. A shutdown may leave it on disk.
type queued struct {
	Region string `json:"region"`
	Writer string `json:"writer"`
	Number uint64 `json:"number"`
	Data   []byte `json:"data"`
}

func (m *Meter) keepSending(ctx context.Context) {
	for pause(ctx, sendEvery, m.sendSoon) {
		m.collect()
		m.failed(ctx, stepSend, m.send(ctx))
	}
}

// flush stores all that has been counted. It first measures the changed hosts with a name, or with "" all of them.
func (m *Meter) flush(ctx context.Context, name string) error {
	measuring, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	m.failed(measuring, stepMeasure, m.measure(measuring, func(c change) bool { return name == "" || c.host.Name == name }))
	m.collect()
	return m.send(ctx)
}

func (m *Meter) serveFlush(ctx context.Context, _ mesh.Peer, ask flushAsk) (rpc.Nothing, error) {
	if ask.Before <= m.sender.unsentFrom.Load() {
		return rpc.Nothing{}, nil
	}
	return rpc.Nothing{}, m.flush(ctx, ask.Host)
}

// send cuts no batch until the earlier ones are stored, so an outage adds to counted and not to the queue.
func (m *Meter) send(ctx context.Context) error {
	s := &m.sender
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := m.sendQueue(ctx); err != nil {
		return err
	}
	hour, err := m.cut()
	if err != nil {
		return err
	}
	if err := m.sendQueue(ctx); err != nil {
		return err
	}
	s.unsentFrom.Store(int64(hour))
	return nil
}

// cut queues all that has been counted, and returns the hour in which counting goes on.
func (m *Meter) cut() (hour usage.Instant, err error) {
	m.mu.Lock()
	counted, hour := m.counted, m.hour
	m.counted = usage.Set{}
	m.mu.Unlock()
	s, now, region := &m.sender, present(), m.cfg.Cluster.State().MainRegion()
	if s.writer == nil || s.region != region || now-s.writer.Began() > writerLife {
		s.writer, s.region = ledger.NewWriter(s.began), region
	}
	s.began = hour
	for _, r := range counted {
		if c := m.find(refOf(r.Host)); c != nil {
			r.Add(describe(m.cfg.Cluster.State(), c, now))
		}
	}
	batches, err := s.writer.Cut(usage.Each(counted.Sorted()), now)
	for _, b := range batches {
		s.queue = append(s.queue, queued{Region: region, Writer: b.Writer, Number: b.Number, Data: b.Data})
	}
	return hour, err
}

func (m *Meter) sendQueue(ctx context.Context) error {
	s := &m.sender
	for ; len(s.queue) > 0; s.queue = s.queue[1:] {
		next := s.queue[0]
		if regions := m.cfg.Cluster.State().LedgerRegions(); !slices.Contains(regions, next.Region) {
			// No report reads that region any more, so the batch cannot count twice.
			next.Region = regions[0]
		}
		if err := m.put(ctx, next.Region, ledger.Batch{Writer: next.Writer, Number: next.Number, Data: next.Data}); err != nil {
			return err
		}
	}
	s.queue = nil
	m.dropUnsent()
	return nil
}

// put tries the region's nodes that have its store, this node first.
func (m *Meter) put(ctx context.Context, region string, batch ledger.Batch) error {
	var ids []string
	if m.ledger != nil && region == m.cfg.Region {
		ids = append(ids, m.cfg.ID)
	}
	for _, node := range m.cfg.Cluster.State().StoreNodes(region) {
		if node.ID != m.cfg.ID {
			ids = append(ids, node.ID)
		}
	}
	if len(ids) == 0 {
		return noStoreNode(region)
	}
	var failures error
	for _, id := range ids {
		putting, cancel := context.WithTimeout(ctx, putTimeout)
		_, err := putCall.Call(putting, m.cfg.Peers, id, batch)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (m *Meter) servePut(ctx context.Context, _ mesh.Peer, batch ledger.Batch) (rpc.Nothing, error) {
	err := m.ledger.Put(ctx, batch)
	if err == nil && m.unfolded.Add(int64(max(len(batch.Data), leastWeight))) >= foldAtBytes {
		wait.Signal(m.foldSoon)
	}
	return rpc.Nothing{}, err
}
