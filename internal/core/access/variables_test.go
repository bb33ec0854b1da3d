package access

import (
	"strings"
	"testing"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

func surroundings(t *testing.T, lines string) Surroundings {
	t.Helper()
	c, err := config.Parse([]byte(`name = "shop"
run = ["sh", "-c", "exec ./shop $FLAGS --theme ${THEME:-plain}"]
migrate = ["sh", "-c", "./migrate ${STEP}"]
schedule = [{cron = "@daily", run = ["sh", "-c", "./report $FORMAT"]}]
` + lines))
	if err != nil {
		t.Fatal(err)
	}
	older := config.Config{Image: config.Image{Command: []string{"sh", "-c", "serve $MODE"}}}
	return Surroundings{Allowed: c.CustomerEnv, Builds: []*config.Config{&older, &c}, Secrets: []string{"SMTP_PASSWORD", "PGPASSWORD", "DATABASE_URL"}}
}

func check(t *testing.T, role Role, around Surroundings, want fault.Code, names string) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		if err := (Grant{Role: role}).MaySetVariable(name, around); fault.CodeOf(err) != want {
			t.Errorf("%s setting %s gave %v", role, name, err)
		}
	}
}

func TestOnlyARoleThatDeploysSetsVariablesThatChooseCodeOrWhereSecretsGo(t *testing.T) {
	const (
		harmless = "PLAN COMPANY SEATS TZ LANG ADMIN_EMAIL ADMIN_PASSWORD SITE_URL SMTP_FROM SMTP_PASSWORD DATABASE_URL PROFILE FLAG THEMES"
		risky    = `LD_PRELOAD LD_AUDIT GCONV_PATH GLIBC_TUNABLES PATH HOME TMPDIR BASH_ENV ENV IFS PS4 SHELLOPTS PROMPT_COMMAND
			NODE_OPTIONS NODE_EXTRA_CA_CERTS npm_config_script_shell PYTHONPATH PYTHONWARNINGS PERL5OPT RUBYOPT BUNDLE_GEMFILE
			_JAVA_OPTIONS CLASSPATH spring.config.location DOTNET_STARTUP_HOOKS PHPRC ERL_AFLAGS DJANGO_SETTINGS_MODULE
			GUNICORN_CMD_ARGS GIT_SSH_COMMAND https_proxy SSL_CERT_FILE REQUESTS_CA_BUNDLE APP_DEBUG LOGO_FILE
			FLAGS THEME STEP FORMAT MODE SMTP_HOST smtp.port PGHOST`
	)
	around := surroundings(t, "")
	check(t, Customers, around, "", harmless)
	check(t, Customers, around, fault.Forbidden, risky)
	check(t, Deploy, around, "", harmless+" "+risky)
	check(t, Hosts, around, fault.Forbidden, harmless)
}

func TestAnAppsListIsAllThatCustomersMaySet(t *testing.T) {
	listed := surroundings(t, `customer_env = ["PLAN", "THEME", "SMTP_HOST"]`)
	check(t, Customers, listed, "", "PLAN THEME SMTP_HOST")
	check(t, Customers, listed, fault.Forbidden, "COMPANY plan PATH")
	check(t, Admin, listed, "", "COMPANY PATH")
	check(t, Customers, surroundings(t, `customer_env = []`), fault.Forbidden, "PLAN")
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
