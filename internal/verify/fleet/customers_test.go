package fleet

import (
	"encoding/csv"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

var shellBlock = regexp.MustCompile("(?s)\n```sh\n(.*?\n)```")

// billIn returns the only row of a CSV file, by column.
func billIn(t *testing.T, path string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	rig.Must(t, err)
	rig.Equal(t, "the lines of "+string(text), len(rows), 2)
	bill := map[string]string{}
	for i, column := range rows[0] {
		bill[column] = rows[1][i]
	}
	return bill
}

func TestTheManualTakesACustomerFromSignUpToDeletionWithACustomersToken(t *testing.T) {
	const host, alias = "acme.localhost", "www.acme.localhost"
	_, c1 := found(t, everyRole)
	c1.Run("deploy", c1.Folder(rig.App{Name: "shop"}))
	page, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "customers.md"))
	rig.Must(t, err)
	blocks, dir := shellBlock.FindAllStringSubmatch(string(page), -1), t.TempDir()
	rig.Equal(t, "the number of steps", len(blocks), 6)
	rig.Must(t, os.Symlink(rig.Torpor(t), filepath.Join(dir, "torpor")))
	step := func(token string) string {
		t.Helper()
		script := `cd "$0"; PATH="$0:$PATH"` + "\n" + blocks[0][1]
		blocks = blocks[1:]
		return rig.Exec(slices.Concat(c1.ClientEnv(), as(token)), "sh", "-ec", script, dir).Exits(t, 0).Stdout
	}
	has := func(plan, idle string) {
		t.Helper()
		env := c1.Info(alias).Env
		rig.Equal(t, "the plan", env["PLAN"], plan)
		rig.Equal(t, "the length of the password", len(env["ADMIN_PASSWORD"]), 24)
		rig.Contains(t, string(c1.Host(host).Settings.Idle), idle)
	}

	token := strings.TrimSpace(step(c1.Token))
	rig.Contains(t, callWith(token, c1, "GET /v1/caller").Body, `"role":"customers"`)
	step(token)
	has("free", "2m")
	step(token)
	has("pro", "1h")

	step(token)
	bill := billIn(t, filepath.Join(dir, "bill.csv"))
	rig.Equal(t, "the bill", bill["name"]+" "+bill["labels"], host+" customer=4711&plan=pro")

	step(token)
	c1.Get(alias, "/").Refused(t, "stopped")
	step(token)
	c1.Get(alias, "/").Is(t, http.StatusNotFound)
	last := billIn(t, filepath.Join(dir, "last-bill.csv"))
	rig.Equal(t, "whether the last bill has the deletion", last["deleted_at"] != "", true)
	// A month may have ended since the requests.
	monthBegan := last["from"] > last["created_at"]
	rig.Equal(t, "whether the last bill has requests", last["requests"] != "0" || monthBegan, true)
}

func TestACustomersTokenReachesNoCodeSecretOrOutputByAWayRound(t *testing.T) {
	const output = "told to fail this start"
	c, c1 := found(t, "control,worker")
	e1 := c.Join("e1", "edge")
	c1.Run("env", "set", "SMTP_PASSWORD=of-the-app", "--secret", "--app", "app", "--new-app")
	c1.Run("env", "set", "GREETING=of-the-app", "--app", "app")
	app := rig.App{Config: []string{`init = ["sh", "-c", "true $SEED"]`}}
	c1.Deploy(app, ada)
	token := newToken(c1, "--role", "customers")
	try := func(exit int, args ...string) string {
		t.Helper()
		return e1.TryWith(as(token), args...).Exits(t, exit).Text()
	}

	for _, name := range []string{"LD_PRELOAD", "SEED", "SMTP_HOST"} {
		rig.Contains(t, try(1, "env", "set", name+"=x", "--host", ada), "may not change "+name, "customer_env")
		rig.Contains(t, try(1, "host", "create", bob, "--app", "app", "--secret", name+"=x"), "may not change "+name)
	}
	rig.Contains(t, try(1, "env", "set", "PLAN=pro", "--app", "app"), "not an app's")
	try(0, "host", "create", bob, "--app", "app", "--env", "CRM_URL=a", "--secret", "CRM_KEY=b")
	rig.Contains(t, try(1, "env", "set", "CRM_URL=c", "--host", bob), "where a secret is sent")
	changed := rig.Decode[[]wire.Variable](t, try(0, "env", "set", "PLAN=pro", "--host", ada, "--json"))
	rig.Equal(t, "the variables in the answer", len(changed), 1)

	app.Config = append(app.Config, `customer_env = ["SEED"]`)
	c1.Run("deploy", c1.Folder(app))
	try(0, "env", "set", "SEED=x", "--host", bob)
	rig.Contains(t, try(1, "env", "unset", "PLAN", "--host", ada), "does not list it")

	c1.SetSwitch(ada, "fail-start")
	c1.Run("host", "sleep", ada)
	seen := try(1, "host", "wake", ada)
	rig.Contains(t, seen, "may not read")
	seen += try(0, "host", "show", ada) + try(0, "host", "list", "--json")
	rig.Equal(t, "whether the token saw the output in "+seen, strings.Contains(seen, output), false)
	rig.Contains(t, c1.Run("host", "show", ada), output)
}
