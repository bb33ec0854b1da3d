package admission

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestAHostsConnectionsAreCountedUntilTheyFailLeaveOrAreCut(t *testing.T) {
	limiter := NewLimiter(Limits{Connections: 1})
	queue := limiter.NewQueue(nil)
	queue.Open(Target{})
	enter := func() (*Ticket, error) { return queue.Enter(t.Context(), time.Now()) }
	connect := func(host string) *Ticket {
		t.Helper()
		ticket, err := limiter.Connect(host, enter)
		if err != nil {
			t.Fatal(err)
		}
		return ticket
	}
	wantFull := func() {
		t.Helper()
		_, err := limiter.Connect("a", enter)
		if refusal, refused := errors.AsType[*Refusal](err); !refused || refusal.Reason != ReasonHostConnections {
			t.Fatalf("a connection past the limit got %v", err)
		}
	}

	_, err := limiter.Connect("a", func() (*Ticket, error) {
		wantFull()
		return nil, ErrQuiet
	})
	if !errors.Is(err, ErrQuiet) {
		t.Fatalf("got %v instead of admission's own error", err)
	}
	ticket := connect("a")
	wantFull()
	connect("b").Leave()
	ticket.Leave()
	ticket.Leave()

	connect("a")
	wantFull()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	queue.Drain(ended, 0)
	if len(limiter.connections) != 0 {
		t.Errorf("still counted: %v", limiter.connections)
	}
}
