package cluster

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func (n *Node) registerMetrics(registry prometheus.Registerer) {
	gauge := func(name, help string, value func() float64) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("torpor_raft_leader", "1 if this node leads the cluster.", func() float64 {
		if n.Leading() {
			return 1
		}
		return 0
	})
	gauge("torpor_raft_term", "The current Raft term.", func() float64 { return float64(n.raft.CurrentTerm()) })
	gauge("torpor_raft_applied_index", "The log position of the last command applied.", func() float64 { return float64(n.State().Meta().Index) })
	gauge("torpor_claims", "Hosts in the cluster.", func() float64 { return float64(n.State().HostCount()) })
}

// raftLogger sends Raft's messages to log. Only its errors concern an operator.
func raftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Info})
	logger.RegisterSink(logSink{log.With("part", "raft")})
	return logger
}

type logSink struct{ log *slog.Logger }

func (s logSink) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from >= hclog.Error {
		level = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), level) {
		return
	}
	text := make([]any, len(args))
	for i, arg := range args {
		text[i] = fmt.Sprint(arg)
	}
	s.log.Log(context.Background(), level, message, text...)
}
