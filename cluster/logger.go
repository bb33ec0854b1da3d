package cluster

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// raftLogger sends Raft's messages to log. Only Raft's errors concern an operator.
func raftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Info})
	logger.RegisterSink(&logSink{log: log.With("part", "raft"), warned: map[string]time.Time{}})
	return logger
}

// repeatPause spaces the warnings of one kind. While a peer is down, Raft reports each failed try.
const repeatPause = 30 * time.Second

type logSink struct {
	log *slog.Logger

	mu     sync.Mutex
	warned map[string]time.Time
}

func (s *logSink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.warned, func(_ string, at time.Time) bool { return time.Since(at) >= repeatPause })
	_, recent := s.warned[message]
	if !recent {
		s.warned[message] = time.Now()
	}
	return !recent
}

func (s *logSink) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from >= hclog.Error && s.due(message) {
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
