package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

const (
	secretValue = "correct-horse-battery"
	bobsSignUp  = `{"name": "bob.localhost", "app": "app", "env": {"PLAN": "pro"}, "secrets": {"KEY": "` + secretValue + `"},
		"aliases": ["Shop.localhost"], "labels": {"plan": "pro"}, "settings": {"idle": "1h", "limits": {"open_files": 300}}}`
	bobsTerms = `{"plan":"pro"} {"idle":"1h","limits":{"open_files":300}}`
)

func termsOf(t *testing.T, host wire.Host) string {
	t.Helper()
	labels, err := json.Marshal(host.Labels)
	rig.Must(t, err)
	settings, err := json.Marshal(host.Settings)
	rig.Must(t, err)
	return string(labels) + " " + string(settings)
}

func TestASignUpIsOneCallThatCreatesEverythingOrNothing(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{}, ada)
	for _, bad := range []struct {
		part, instead, mention string
		status                 int
	}{
		{"Shop.localhost", ada, "is the name of a host", http.StatusConflict},
		{`"1h"`, `5`, "idle: expected a duration in quotes", http.StatusBadRequest},
		{`300`, `0`, "limits.open_files: expected a number from 1", http.StatusBadRequest},
		{`open_files`, `files`, "unknown field", http.StatusBadRequest},
		{`"KEY"`, `"PORT"`, "set by Torpor", http.StatusBadRequest},
		{`"KEY"`, `"PLAN"`, "both as a variable and as a secret", http.StatusBadRequest},
		{`"plan"`, `"a plan"`, "label's key", http.StatusBadRequest},
		{`"pro"}, "secrets"`, `"pro"}}, "secrets"`, "trailing data", http.StatusBadRequest},
	} {
		refusal := n.Call(http.MethodPost, "/v1/hosts", strings.Replace(bobsSignUp, bad.part, bad.instead, 1)).Is(t, bad.status).Body
		rig.Contains(t, refusal, bad.mention)
		rig.Equal(t, "the refusal has the secret", strings.Contains(refusal, secretValue[:7]), false)
	}
	rig.Equal(t, "what exists", inventory(n), "app "+ada)

	signUp := func() wire.Host {
		req := n.APIRequest(http.MethodPost, "/v1/hosts", bobsSignUp)
		req.Header.Set("Idempotency-Key", "order-7")
		return rig.Decode[wire.Host](t, n.Do(req).Is(t, http.StatusCreated).Body)
	}
	created := signUp()
	rig.Equal(t, "the repeat's host", signUp().Incarnation, created.Incarnation)
	rig.Equal(t, "the labels and settings", termsOf(t, created), bobsTerms)
	env := n.Info("shop.localhost").Env
	rig.Equal(t, "the variables", env["PLAN"]+" "+env["KEY"], "pro "+secretValue)
	rig.Equal(t, "the limit", openFiles(n, bob), "300")
	hasJournal(t, n, bob, "start")

	rig.Await(t, "the audit trail to have the sign-up", func() bool { return strings.Contains(n.Run("audit", "--json"), "secrets=KEY") })
	shown := n.Run("audit", "--json") + n.Run("logs", bob) + n.Run("env", "list", "--host", bob, "--json") + n.Run("host", "show", bob, "--json") + n.Log()
	rig.Equal(t, "the secret is shown", strings.Contains(shown, secretValue), false)

	for query, want := range map[string]int{"label=plan": 1, "label=plan=pro&label=plan": 1, "label=plan=pro&label=other": 0, "label=plan=free": 0} {
		page := rig.Decode[wire.HostPage](t, n.Call(http.MethodGet, "/v1/hosts?"+query, "").Is(t, http.StatusOK).Body)
		rig.Equal(t, "the hosts with "+query, len(page.Hosts), want)
	}
	n.Refuses("invalid", "host", "list", "--label", "")
}

// openFiles returns the limit of a host's processes, which a command beside them shares.
func openFiles(n *rig.Node, host string) string {
	return strings.TrimSpace(n.Run("exec", host, "--", "sh", "-c", "ulimit -n"))
}

func TestACopyHasItsOriginalsVariablesLabelsAndSettingsOrSaysWhyNot(t *testing.T) {
	const twin = "twin.localhost"
	n := start(t)
	n.Deploy(rig.App{}, ada)
	n.Call(http.MethodPost, "/v1/hosts", bobsSignUp).Is(t, http.StatusCreated)
	addRow(t, n, bob, "kept")
	copied := rig.JSON[wire.Restored](n, "host", "restore", bob, "--as", twin)
	rig.Equal(t, "warnings and aliases", len(copied.Warnings)+len(copied.Host.Aliases), 0)
	rig.Equal(t, "the labels and settings", termsOf(t, copied.Host), bobsTerms)
	env := n.Info(twin).Env
	rig.Equal(t, "the variables", env["PLAN"]+" "+env["KEY"], "pro "+secretValue)

	n.Run("host", "delete", bob, "--yes")
	rig.Contains(t, n.Try("host", "restore", bob, "--as", bob).Exits(t, 0).Stderr, "warning", "variables, secrets")
	hasRows(t, n, bob, "kept")
}

func TestNewLimitsRestartAHostWithoutAFailedRequestAndOutliveADeploy(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{"limits.open_files = 200"}}, ada, bob)
	release := n.SetSwitch(ada, "hold-stop")
	changed := runLater(n, "host", "set", ada, "--open-files", "300", "--label", "plan=pro")
	awaitEvent(t, n, ada, "app-term", 1)
	reply := getLater(n, ada, "/")
	n.AwaitWaiting(ada, 1)
	release()
	reply().Is(t, http.StatusOK)
	changed().Exits(t, 0)
	rig.Equal(t, "the new limit", openFiles(n, ada), "300")

	n.Run("host", "set", ada, "--idle", "1h")
	n.Run("host", "set", bob, "--open-files", "400", "--idle", "1h")
	n.Info(ada)
	hasJournal(t, n, ada, "start app-term app-exit start")
	isAsleep(t, n, bob)

	n.Run("deploy", n.Folder(rig.App{Config: []string{"limits.open_files = 250"}}))
	rig.Equal(t, "the limit after a deploy", openFiles(n, ada), "300")
	rig.Equal(t, "the labels and settings", termsOf(t, n.Host(ada)), bobsTerms)
	n.Call(http.MethodPatch, "/v1/hosts/"+ada, `{"settings": {"limits": null}, "labels": {"plan": null}}`).Is(t, http.StatusOK)
	rig.Equal(t, "the app's limit", openFiles(n, ada), "250")
	rig.Equal(t, "what is left", termsOf(t, n.Host(ada)), `{} {"idle":"1h"}`)
}

func TestAHostsOwnIdleAndHibernateTakeEffectAtOnce(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`idle = "1h"`}}, ada, bob)
	n.Run("host", "set", ada, "--hibernate", "20ms")
	n.AwaitState(ada, "hibernated")
	n.Run("host", "set", ada, "--idle", "50ms")
	n.AwaitState(ada, "asleep")

	n.Run("host", "set", bob, "--idle", "never")
	n.AwaitState(bob, "awake")
	n.Shutdown()
	n.Restart()
	awaitEvent(t, n, bob, "start", 2)
	isAsleep(t, n, ada)
}

func TestVariablesPrecedeTheFirstDeployAndOutliveItsFailure(t *testing.T) {
	n := start(t)
	n.Refuses("invalid", "env", "set", "KEY=1", "--app", "app", "--host", ada, "--new-app")
	rig.Contains(t, n.Run("env", "set", "KEY="+secretValue, "--secret", "--app", "app"), "first deploy")
	n.Run("account", "create", "acme")
	for _, mistyped := range []string{"apq", "acme/app"} {
		rig.Contains(t, n.Refuses("not-found", "env", "set", "KEY=1", "--app", mistyped), "did you mean app?", "--new-app")
		n.Refuses("not-found", "env", "list", "--app", mistyped)
		n.Run("env", "set", "KEY=1", "--app", mistyped, "--new-app")
		n.Run("app", "delete", mistyped)
	}
	rig.Equal(t, "the app has a rollout", rig.JSON[wire.App](n, "app", "show", "app").Rollout != nil, false)
	rig.Contains(t, n.Refuses("not-found", "rollout", "status", "app"), "not been deployed")
	n.Refuses("conflict", "host", "create", ada, "--app", "app")
	n.Refuses("deploy-failed", "deploy", n.Folder(rig.App{Args: []string{"-no-such-flag"}}), "--host", ada)
	n.Deploy(rig.App{}, ada)
	rig.Equal(t, "the secret", n.Info(ada).Env["KEY"], secretValue)
	hasJournal(t, n, ada, "start")
}

func TestACheckGivesTheAppItsVariables(t *testing.T) {
	n := start(t)
	dir := n.Folder(rig.App{Config: []string{`init = ["sh", "-c", "test $PLAN-$KEY = pro-` + secretValue + `"]`}})
	n.Try("check", dir, "--env", "PLAN=pro").Exits(t, 1)
	rig.Contains(t, n.Run("check", dir, "--env", "PLAN=pro", "--secret", "KEY="+secretValue), "passed")
}
