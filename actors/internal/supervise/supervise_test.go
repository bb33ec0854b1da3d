package supervise

import (
	"log/slog"
	"testing"
)

func TestTheRegistryIsOneMapThatStillHasTheLibrarysOwnProcesses(t *testing.T) {
	registry := NewSystem(slog.New(slog.DiscardHandler), nil).actors.ProcessRegistry
	if maps := len(registry.LocalPIDs.LocalPIDs); maps != 1 {
		t.Errorf("the registry has %d maps", maps)
	}
	for _, id := range []string{"deadletter", "eventstream"} {
		if _, found := registry.GetLocal(id); !found {
			t.Errorf("%s is not in the registry", id)
		}
	}
}
