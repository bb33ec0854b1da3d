// Package accesslog writes one line of JSON for each request, and never makes a request wait.
package accesslog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"torpor/internal/machine/wait"
)

// The default and the least of Options.MaxBytes.
const (
	DefaultMaxBytes = 1 << 30
	MinMaxBytes     = 1 << 20
)

const (
	// maxQueued is how many lines may wait for the file.
	maxQueued = 16384
	// batchBytes is the size at which lines are written although more are waiting.
	batchBytes = 64 << 10
	// gatherFor is the pause after a write, which spares a busy node a system call for each request.
	gatherFor = 10 * time.Millisecond
	warnEvery = time.Minute
)

var (
	errSlow     = errors.New("the lines come faster than they can be written")
	errShutdown = errors.New("the lines were not written before the shutdown")
)

// Options configure a Log.
type Options struct {
	// Path is a file's, or Stdout.
	Path string
	// MaxBytes bounds the file and its older part together.
	MaxBytes int64
	// Queries adds each request's query string, which often has secrets.
	Queries bool
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Log is safe for concurrent use.
type Log struct {
	opts  Options
	file  *file
	queue chan *Entry
	// unfinished counts the entries that have begun, and are neither written nor dropped.
	unfinished atomic.Int64

	dropped prometheus.Counter
	// unreported counts the dropped lines of which no warning has told, and cause has a recent one's reason.
	unreported atomic.Int64
	cause      chan error

	reopen chan struct{}
	stop   context.CancelFunc
}

// Open fails if the path cannot be written.
func Open(opts Options) (*Log, error) {
	f, err := openFile(opts.Path, opts.MaxBytes/2)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Log{opts: opts, file: f, queue: make(chan *Entry, maxQueued), cause: make(chan error, 1), reopen: make(chan struct{}, 1), stop: stop}
	l.dropped = promauto.With(opts.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "torpor_access_log_dropped_total",
		Help: "Requests that the access log lacks, because its file was too slow or could not be written.",
	})
	go l.writeAll(ctx)
	go l.warnOfDrops(ctx)
	return l, nil
}

// End queues an entry from Begin, or drops it if the queue is full.
func (l *Log) End(entry *Entry) {
	select {
	case l.queue <- entry:
	default:
		l.drop(1, errSlow)
		l.unfinished.Add(-1)
	}
}

// Reopen lets go of a file that was renamed or removed, without waiting for the next line.
func (l *Log) Reopen() {
	select {
	case l.reopen <- struct{}{}:
	default:
	}
}

// Close waits, until ctx ends, for the lines of all requests that have begun.
func (l *Log) Close(ctx context.Context) {
	for l.unfinished.Load() > 0 && ctx.Err() == nil {
		_ = wait.Sleep(ctx, gatherFor) // the loop ends with ctx
	}
	l.stop()
	select {
	case cause := <-l.cause:
		l.warn(l.unreported.Swap(0), cause)
	default:
	}
	l.warn(l.unfinished.Load(), errShutdown)
}

func (l *Log) warn(lines int64, cause error) {
	if lines > 0 {
		l.opts.Log.Warn("the access log has dropped lines", "lines", lines, "error", cause.Error())
	}
}

func (l *Log) writeAll(ctx context.Context) {
	defer l.file.close()
	var batch bytes.Buffer
	encoder := json.NewEncoder(&batch)
	encoder.SetEscapeHTML(false)
	for {
		select {
		case entry := <-l.queue:
			_ = encoder.Encode(entry) // every field of an entry encodes
		case <-l.reopen:
			_ = l.file.follow() // the next write tries again, and reports
			continue
		case <-ctx.Done():
			return
		}
		more := len(l.queue) > 0
		if more && batch.Len() < batchBytes {
			continue
		}
		l.write(batch.Bytes())
		batch.Reset()
		if !more {
			_ = wait.Sleep(ctx, gatherFor) // the loop ends with ctx
		}
	}
}

func (l *Log) write(lines []byte) {
	n, err := l.file.write(lines)
	if err != nil {
		l.drop(countLines(lines[n:]), err)
	}
	l.unfinished.Add(-countLines(lines))
}

func countLines(text []byte) int64 { return int64(bytes.Count(text, []byte("\n"))) }

func (l *Log) drop(lines int64, cause error) {
	l.dropped.Add(float64(lines))
	l.unreported.Add(lines)
	select {
	case l.cause <- cause:
	default:
	}
}

// warnOfDrops has its own goroutine, since the writer may be stuck and a request must not wait for the node's log.
func (l *Log) warnOfDrops(ctx context.Context) {
	for {
		select {
		case cause := <-l.cause:
			if lines := l.unreported.Swap(0); lines > 0 {
				l.warn(lines, cause)
				_ = wait.Sleep(ctx, warnEvery) // the loop ends with ctx
			}
		case <-ctx.Done():
			return
		}
	}
}
