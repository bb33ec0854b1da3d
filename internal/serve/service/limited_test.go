package service

import (
	"encoding/json"
	"strings"
	"testing"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

func TestATokenThatMayNotReadLogsGetsNoTextFromAHostsDataOrOutput(t *testing.T) {
	const file = "private.pdf"
	full := wire.Host{
		Name: "ada.test", Problem: "not-saved", GivenUp: file,
		LastFailure: &wire.Failure{Reason: "crashed", Message: "the app exited\n" + fault.LastOutput + file},
		Replication: wire.Replication{Point: "1.2", Error: file, Problems: []string{file}, Slow: []string{file}},
	}
	data, err := json.Marshal(limitedHost(full, access.Grant{Role: access.Customers}))
	if err != nil || strings.Contains(string(data), file) {
		t.Errorf("it gets %s: %v", data, err)
	}
	for _, shown := range []string{"ada.test", "not-saved", "crashed", "the app exited", "1.2"} {
		if !strings.Contains(string(data), shown) {
			t.Errorf("%s lacks %q", data, shown)
		}
	}
}
