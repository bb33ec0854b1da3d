package meter

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"torpor/internal/core/usage"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/ledger"
)

const (
	// sendEvery bounds what a crash loses.
	sendEvery  = 30 * time.Second
	putTimeout = 10 * time.Second
	// flushTimeout is how long a report or a shutdown waits for a node's usage to be stored, and measureTimeout is the part of that for sizes.
	flushTimeout   = 8 * time.Second
	measureTimeout = 2 * time.Second
	// writerLife is far below the time for which a ledger remembers a writer.
	writerLife = 30 * usage.OneDay
	// foldAtBatches is how many batches a node stores before it folds early, as when each of many reports has caused one.
	foldAtBatches = 64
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
	queue  []ledger.Batch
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
	m.mu.Lock()
	counted, hour := m.counted, m.hour
	m.counted = usage.Set{}
	m.mu.Unlock()
	if err := m.cut(counted); err != nil {
		return err
	}
	if err := m.sendQueue(ctx); err != nil {
		return err
	}
	s.unsentFrom.Store(int64(hour))
	return nil
}

func (m *Meter) cut(counted usage.Set) (err error) {
	s, now, region := &m.sender, present(), ledgerRegions(m.cfg.Cluster.State())[0]
	if s.writer == nil || s.region != region || now-s.writer.Began() > writerLife {
		// The writer is dated to its oldest usage, which is where a gap begins if its first batch is lost.
		s.writer, s.region = ledger.NewWriter(usage.Instant(s.unsentFrom.Load())), region
	}
	for _, r := range counted {
		if c := m.find(refOf(r.Host)); c != nil {
			r.Add(describe(c, now))
		}
	}
	s.queue, err = s.writer.Cut(usage.Each(counted.Sorted()), now)
	return err
}

func (m *Meter) sendQueue(ctx context.Context) error {
	s := &m.sender
	for len(s.queue) > 0 {
		if err := m.put(ctx, s.region, s.queue[0]); err != nil {
			return err
		}
		s.queue = s.queue[1:]
	}
	s.queue = nil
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
	if err == nil && m.stored.Add(1)%foldAtBatches == 0 {
		signal(m.foldSoon)
	}
	return rpc.Nothing{}, err
}
