package service

import (
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
	"torpor/internal/core/usage"
)

func TestAHostOlderThanItsAccountIsBilledToItOnlyIfItExists(t *testing.T) {
	adopted := &claim.Claim{Identity: claim.Identity{Name: "ada.test", App: "acme/shop", Incarnation: "adopted"}}
	now, err := state.Restore(func(yield func(state.Record, error) bool) { yield(state.Host{Claim: adopted}, nil) })
	if err != nil {
		t.Fatal(err)
	}
	filter := usageFilter{account: "acme", since: 100, state: now}
	for incarnation, want := range map[string]bool{"adopted": true, "of an earlier account": false} {
		r := usage.Record{Host: usage.Host{Name: "ada.test", App: "acme/shop", Incarnation: incarnation, Created: 50}}
		if got := filter.takes(r, usage.Span{To: 200}); got != want {
			t.Errorf("the host %q is in the report: %t, want %t", incarnation, got, want)
		}
	}
}
