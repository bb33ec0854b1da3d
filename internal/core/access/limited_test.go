package access

import (
	"strings"
	"testing"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

func check(t *testing.T, role Role, listed []string, want fault.Code, names string) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		if err := (Grant{Role: role}).MaySetVariable(name, listed); fault.CodeOf(err) != want {
			t.Errorf("%s setting %s gave %v", role, name, err)
		}
	}
}

func TestAnAppsListIsAllThatCustomersMaySet(t *testing.T) {
	listed := []string{"PLAN", "THEME", "SMTP_HOST"}
	check(t, Customers, listed, "", "PLAN THEME SMTP_HOST")
	check(t, Customers, listed, fault.Forbidden, "COMPANY plan PATH")
	check(t, Customers, nil, fault.Forbidden, "PLAN ADMIN_PASSWORD LD_PRELOAD")
	check(t, Hosts, listed, fault.Forbidden, "PLAN")
	check(t, Deploy, nil, "", "COMPANY PATH")
	check(t, Admin, listed, "", "COMPANY PATH")
	for _, bad := range []string{`"PLAN"`, `["SMTP_*"]`, `["PORT"]`} {
		_, err := config.Parse([]byte("name = 'a'\nrun = ['a']\ncustomer_env = " + bad))
		if fault.CodeOf(err) != fault.InvalidConfig {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}

func TestOnlyARoleThatReadsLogsSeesAnAppsLastOutput(t *testing.T) {
	const message = "shop: the app exited\n  last output:\n    private\n    last output: private"
	for _, role := range Roles() {
		got := Grant{Role: role}.Redact(message)
		hidden := role == Hosts || role == Customers
		if strings.Contains(got, "private") == hidden || !strings.HasPrefix(got, "shop: the app exited") {
			t.Errorf("%s sees %q", role, got)
		}
	}
}
