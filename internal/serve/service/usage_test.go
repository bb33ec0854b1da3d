package service

import (
	"testing"

	"torpor/internal/core/usage"
)

func TestAHostOlderThanItsAccountIsBilledToItOnlyIfItWasAdoptedThere(t *testing.T) {
	filter := usageFilter{account: "acme", since: 100}
	for accountCreated, want := range map[usage.Instant]bool{0: false, 70: false, 100: true} {
		r := usage.Record{Host: usage.Host{Name: "ada.test", App: "acme/shop", Created: 50, AccountCreated: accountCreated}}
		if got := filter.takes(r, usage.Span{To: 200}); got != want {
			t.Errorf("a host of the account of %d is in the report: %t, want %t", accountCreated, got, want)
		}
	}
}
