package supervise

import (
	"log/slog"
	"testing"
)

// looker returns a Worker whose every look waits to be given something to do.
func looker(t *testing.T) (Ref[Signal], chan<- func()) {
	during := make(chan func())
	return SpawnWorker(t.Context(), NewSystem(slog.New(slog.DiscardHandler), nil).Supervisor("test"), "test", func() []Job {
		select {
		case do := <-during:
			do()
		case <-t.Context().Done():
		}
		return nil
	}), during
}

func TestNudgesThatWaitTogetherShareALookWhichComesAfterThemAll(t *testing.T) {
	var w *Worker
	seen := make(chan int, 1)
	w = &Worker{running: map[string]bool{"a": true, "b": true, "c": true}, due: func() []Job {
		if len(w.running) == 3 {
			for _, key := range []string{"a", "b", "c"} {
				w.self.Send(Signal{done: key})
			}
			return nil
		}
		seen <- len(w.running)
		return nil
	}}
	defer Spawn(NewSystem(slog.New(slog.DiscardHandler), nil).Supervisor("test"), "test", w).Stop()
	if left := <-seen; left != 0 {
		t.Errorf("the worker looked while %d signals still waited", left)
	}
}

func TestAWorkerLooksAgainAfterANudgeDuringALookAndAfterAPanic(t *testing.T) {
	ref, during := looker(t)
	during <- func() { ref.Send(Nudge) }
	during <- func() { panic("in a look") }
	during <- func() { ref.Send(Nudge) }
	during <- func() {}
}
