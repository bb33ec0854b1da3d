package cluster

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachKindOfRaftErrorIsLoggedOncePerPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lines strings.Builder
		logger := raftLogger(slog.New(slog.NewTextHandler(&lines, nil)))
		for try := range 20 {
			logger.Error("failed to heartbeat", "try", try)
			logger.Error("failed to append", "try", try)
			time.Sleep(repeatPause / 10)
		}
		if text := lines.String(); strings.Count(text, "heartbeat") != 2 || strings.Count(text, "append") != 2 {
			t.Errorf("logged:\n%s", text)
		}
	})
}
