package torture

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// deployer changes the apps, with no regard for the faults. A change counts only once its rollout has ended as it should.
type deployer struct {
	*cluster
	rng *rand.Rand
	// serial makes each build and each value a new one.
	serial int
}

func (d *deployer) run(ctx context.Context) {
	for turn := 0; rest(ctx, time.Duration(d.rng.Int64N(int64(time.Second)))); turn++ {
		a := d.apps[turn%len(d.apps)]
		if d.ends(ctx, a, d.deploy(a, a.toml), "done") {
			d.tally.add(deploys, 1)
			d.tally.add(deploys+": "+a.engine.name, 1)
			d.followUp(ctx, a)
		}
	}
}

// followUp makes the kind of change that has counted least so far, of those that suit the app.
func (d *deployer) followUp(ctx context.Context, a *app) {
	kinds := []string{undoneMigrations, rollbacks, variableChanges}
	if a.engine != sqlite {
		kinds = kinds[1:]
	}
	kind := slices.MinFunc(kinds, func(x, y string) int { return d.tally.of(x) - d.tally.of(y) })
	var happened bool
	switch kind {
	case undoneMigrations:
		happened = d.ends(ctx, a, d.deploy(a, broken(a.toml)), "failed") && d.describeApp(a).Rollout.Reason == "exited"
	case rollbacks:
		happened = d.ends(ctx, a, d.rollBack(a), "rolled-back")
	case variableChanges:
		happened = d.ends(ctx, a, d.changeVariable(a), "done")
	}
	if happened {
		d.tally.add(kind, 1)
	}
}

// broken makes a build whose migrate adds a row, and which then does not start. So its canary's data
// must go back exactly to the point: the judge finds the row if it stays, and any write that goes with it.
func broken(toml string) string {
	return strings.Replace(toml, `run = ["./app"]`, `run = ["./app", "-no-such-flag"]`+"\n"+`migrate = ["./app", "-add", "migrated|migrate"]`, 1)
}

// deploy uploads a new build with the real command. Like the two below, it returns the rollout's id if that is known.
func (d *deployer) deploy(a *app, toml string) (id string) {
	d.serial++
	if err := os.WriteFile(filepath.Join(a.folder, "torpor.toml"), fmt.Appendf(nil, "%s\nBUILD = \"%d\"\n", toml, d.serial), 0o644); err != nil {
		d.t.Error(err)
	}
	env := append(rig.Env(a.folder), "TORPOR_API=http://"+pick(d.rng, d.controls).api, "TORPOR_TOKEN="+d.token)
	result := rig.Exec(env, d.binary, "deploy", a.folder, "--detach", "--json", "--timeout", "10s")
	var begun wire.Rollout
	if json.Unmarshal([]byte(result.Stdout), &begun) != nil || begun.ID == "" {
		d.t.Logf("%s the deploy of %s is refused: %s", time.Now().Format("15:04:05.000"), a.name, strings.Join(strings.Fields(result.Text()), " "))
	}
	return begun.ID
}

func (d *deployer) changeVariable(a *app) (id string) {
	d.serial++
	env, _ := ask[wire.Env](d.cluster, 3*time.Second, http.MethodPatch, "/v1/apps/"+a.name+"/env?detach", fmt.Sprintf(`{"set": [{"name": "TURN", "value": "%d"}]}`, d.serial))
	if env.Rollout == nil {
		return ""
	}
	return env.Rollout.ID
}

func (d *deployer) rollBack(a *app) (id string) {
	if _, ok := ask[wire.RolledBack](d.cluster, 3*time.Second, http.MethodPost, "/v1/apps/"+a.name+"/rollout/rollback?detach", "{}"); !ok {
		return ""
	}
	return d.describeApp(a).Rollout.ID
}

// ends waits for a rollout, and reports whether it has ended in the wanted state.
func (d *deployer) ends(ctx context.Context, a *app, id, want string) bool {
	for id != "" && rest(ctx, lookEvery) {
		if rollout := d.describeApp(a).Rollout; rollout.ID != "" && !underWay(rollout) {
			d.t.Logf("%s the rollout of %s is %s %s", time.Now().Format("15:04:05.000"), a.name, rollout.State, rollout.Reason)
			return rollout.ID == id && rollout.State == want
		}
	}
	return false
}

func underWay(rollout *wire.Rollout) bool {
	return slices.Contains([]string{"trying", "swapping", "rolling-back"}, rollout.State)
}

// describeApp gives an app with an empty rollout if no answer comes.
func (c *cluster) describeApp(a *app) wire.App {
	described, _ := ask[wire.App](c, time.Second, http.MethodGet, "/v1/apps/"+a.name, "")
	if described.Rollout == nil {
		described.Rollout = new(wire.Rollout)
	}
	return described
}
