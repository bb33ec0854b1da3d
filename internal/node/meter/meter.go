// Package meter counts what hosts use on one node, sends that to the ledger in the store, and makes reports.
//
//	traffic.go   requests and bytes, on the edge that has the client
//	run.go       awake time, CPU and memory, on the holder
//	levels.go    sizes, labels and deletions
//	totals.go    the metrics of all hosts together
//	send.go      batches, on their way to the store
//	unsent.go    those that wait on disk for the next start
//	place.go     the regions' ledgers, and those that a report lacks
//	upkeep.go    the fold, and the comparison of the ledger with the cluster's hosts
//	report.go    the merge of the ledger with the hosts that exist
package meter

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/core/state"
	"torpor/internal/core/usage"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/failpoint"
	"torpor/internal/machine/wait"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/history"
	"torpor/internal/storage/ledger"
	"torpor/internal/storage/store"
)

const (
	collectEvery = 15 * time.Second
	// maxUnsentHours bounds the memory that a host takes while the store is down.
	maxUnsentHours = 72
	// sendAtHosts is the number of hosts with unsent usage at which a batch is sent early.
	sendAtHosts = 2000
)

// Cluster is the replicated state.
type Cluster interface {
	State() *state.State
	Sync(context.Context) (*state.State, error)
}

// Config is what a Meter works with.
type Config struct {
	Cluster Cluster
	Peers   *rpc.Exchange
	// ID and Region are this node's.
	ID, Region string
	// Unsent is the file for the batches that a shutdown could not store.
	Unsent string
	// Store, Key, SureTime, by which old usage expires, and RemoteStore, which reads another region's store, are zero on a node that is only an edge.
	Store       store.Store
	Key         crypt.Key
	SureTime    func() time.Time
	RemoteStore func(region string) store.Store
	Log         *slog.Logger
	Metrics     prometheus.Registerer
}

// Meter counts usage on one node. On a nil Meter, the methods that count do nothing.
type Meter struct {
	cfg Config
	// ledger and histories are nil on a node with no store.
	ledger    *ledger.Ledger
	histories *history.Repository
	failures  *prometheus.CounterVec
	totals    totals
	// traffic maps an incarnation to its *Traffic, while the host has requests.
	traffic sync.Map
	sender  sender
	// sendSoon and foldSoon each cut a pause short. unfolded weighs the batches that this node has stored lately.
	sendSoon, foldSoon chan struct{}
	unfolded           atomic.Int64
	// collecting keeps collections in order, and is locked before mu.
	collecting sync.Mutex

	mu sync.Mutex
	// counted is what no batch has yet.
	counted usage.Set
	// hour is the one in which the last collection ended. All that is counted until the next belongs to it.
	hour    usage.Instant
	running map[string]*runningHost
	changed map[string]change
}

// The steps that can fail, as the metric names them.
const (
	stepSend    = "send"
	stepMeasure = "measure"
	stepFold    = "fold"
	stepCompare = "compare"
)

// New returns a Meter that answers other nodes from now on.
func New(cfg Config) *Meter {
	hour := present().Hour()
	m := &Meter{
		cfg: cfg, sendSoon: make(chan struct{}, 1), foldSoon: make(chan struct{}, 1),
		counted: usage.Set{}, hour: hour, running: map[string]*runningHost{}, changed: map[string]change{},
		totals: newTotals(cfg.Metrics),
		failures: promauto.With(cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "torpor_usage_failures_total", Help: "Failed attempts to send, measure, fold or compare usage. Each is retried.",
		}, []string{"step"}),
	}
	m.sender.turn = make(chan struct{}, 1)
	m.sender.unsentFrom.Store(int64(hour))
	m.sender.began = hour
	if err := m.loadUnsent(); err != nil {
		cfg.Log.Warn("the usage that the last shutdown left on disk is lost", "error", err)
	}
	for _, step := range []string{stepSend, stepMeasure, stepFold, stepCompare} {
		m.failures.WithLabelValues(step)
	}
	if cfg.Store != nil {
		m.ledger, m.histories = ledger.New(cfg.Store, cfg.Key), history.NewRepository(cfg.Store, cfg.Key, "")
		putCall.Serve(cfg.Peers, m.servePut)
	}
	flushCall.Serve(cfg.Peers, m.serveFlush)
	return m
}

func present() usage.Instant { return usage.At(time.Now()) }

// Run does the meter's work until ctx ends, and then sends what is left.
func (m *Meter) Run(ctx context.Context) {
	var work sync.WaitGroup
	work.Go(func() { m.keepCollecting(ctx) })
	work.Go(func() { m.keepSending(ctx) })
	if m.ledger != nil {
		work.Go(func() { m.keepMeasuring(ctx) })
		work.Go(func() { m.keepFolding(ctx) })
	}
	work.Wait()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTimeout)
	defer cancel()
	if m.flush(last, "") == nil {
		return
	}
	// A report's flush may still be under way. The turn is never given back, so none follows.
	m.sender.turn <- struct{}{}
	if err := m.saveUnsent(); err != nil {
		m.cfg.Log.Warn("the usage that this node has not yet stored is lost", "error", err)
	}
}

// keepCollecting also collects as each hour begins, so that usage falls in the hour in which it happened.
func (m *Meter) keepCollecting(ctx context.Context) {
	for wait.Sleep(ctx, min(collectEvery, time.Until((present().Hour()+usage.OneHour).Time()))) == nil {
		m.collect()
	}
}

// collect moves what the counters and the processes show into counted.
func (m *Meter) collect() {
	m.collecting.Lock()
	defer m.collecting.Unlock()
	hour := present().Hour()
	m.collectTraffic()
	m.collectRuns()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hour = hour
}

// count adds to the present hour. The caller has locked mu.
func (m *Meter) count(host usage.Host, counts usage.Counts) {
	if counts != (usage.Counts{}) {
		m.totals.add(counts)
		m.add(usage.Record{Host: host, Hours: []usage.Hour{{Start: m.hour, Counts: counts}}})
	}
}

// add is note for a caller that has locked mu.
func (m *Meter) add(r usage.Record) {
	known := len(m.counted)
	m.counted.Add(r).Bound(maxUnsentHours)
	if known < sendAtHosts && len(m.counted) == sendAtHosts {
		wait.Signal(m.sendSoon)
	}
}

// note has a record sent with the next batch.
func (m *Meter) note(r usage.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.add(r)
}

func (m *Meter) failed(ctx context.Context, step string, err error) {
	if err != nil && ctx.Err() == nil {
		m.failures.WithLabelValues(step).Inc()
		m.cfg.Log.Warn("could not "+step+" usage, and will try again", "error", err)
	}
}

// pause waits for a time or a signal, and reports whether ctx is still alive.
func pause(ctx context.Context, length time.Duration, sooner <-chan struct{}) bool {
	if hurried() {
		length = 300 * time.Millisecond
	}
	select {
	case <-time.After(length):
	case <-sooner:
	case <-ctx.Done():
	}
	failpoint.Pause(ctx, "usage-withheld", "node")
	return ctx.Err() == nil
}

func hurried() bool { return failpoint.Active("hurried-usage", "node") }
