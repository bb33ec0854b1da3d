package supervise

import (
	"log/slog"
	"testing"
)

// stalled takes its first message, and no other until it is released.
type stalled struct{ took, released chan struct{} }

func (stalled) Started(Ref[int]) {}

func (s stalled) Receive(n int) {
	if n == 0 {
		close(s.took)
		<-s.released
	}
}

func TestAMailboxCountsOnlyWhileItsActorRuns(t *testing.T) {
	s := NewSystem(slog.New(slog.DiscardHandler), nil).Supervisor("test")
	behavior := stalled{make(chan struct{}), make(chan struct{})}
	defer close(behavior.released)
	ref := Spawn(s, "stalled", behavior)
	for n := range 4 {
		ref.Send(n)
	}
	<-behavior.took
	if actors, messages := s.meter.actors(), s.meter.messages(); actors != 1 || messages != 3 {
		t.Errorf("%v actors have %v messages waiting, want 1 and 3", actors, messages)
	}
	ref.Stop()
	ref.Send(4)
	if actors, messages := s.meter.actors(), s.meter.messages(); actors != 0 || messages != 0 {
		t.Errorf("after the stop, %v actors have %v messages waiting", actors, messages)
	}
}
