package state

import (
	"strings"
	"testing"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

func signUp() CreateHost {
	return CreateHost{
		Host: imported, App: notes, Key: "order-7", Env: []claim.Variable{{Name: "A", Value: "1"}}, Aliases: []string{"b.alias", "a.alias", "b.alias"},
		Labels: claim.Labels{{Key: "plan", Value: "pro"}}, Settings: config.Settings{Idle: time.Hour},
	}
}

func TestANewHostHasAllThatItWasGivenAtItsFirstStart(t *testing.T) {
	cmd := signUp()
	repeat := signUp()
	repeat.Host.Incarnation, repeat.Labels = "another", nil
	l := deployed(t).do(cmd, CompleteCreate{imported}).ignores(cmd, repeat).resolves("a.alias", imported.Name)
	c := l.host(imported)
	equal(t, "the aliases", c.Aliases, []string{"a.alias", "b.alias"})
	equal(t, "the labels", c.Labels, cmd.Labels)
	equal(t, "the idle time", l.Plan(c, c.Holder).Idle, time.Hour)
	equal(t, "the first start's variables", l.Start(c, true).Env, cmd.Env)
	equal(t, "the next start's variables", l.Start(l.woken(imported).host(imported), true).Env, cmd.Env)
}

func TestACreateWithOneBadPartTakesNothing(t *testing.T) {
	l := deployed(t).do(AddAlias{first, "taken.alias"})
	for _, alias := range []string{"taken.alias", first.Name, imported.Name} {
		cmd := signUp()
		cmd.Aliases = append(cmd.Aliases, alias)
		l.refuses(fault.Taken, cmd)
	}
	large := signUp()
	large.Env[0].Value = strings.Repeat("x", maxEnvBytes)
	l.refuses(fault.TooLarge, large).resolves(imported.Name, "").resolves("a.alias", "").do(signUp())
}

func TestAChangeToAHostTouchesOnlyWhatItNames(t *testing.T) {
	limits := config.Limits{Memory: 1 << 30}
	set := ChangeHost{Host: imported, Settings: config.Settings{Limits: limits}, Labels: claim.Labels{{Key: "a", Value: "b"}}}
	l := deployed(t).do(signUp(), CompleteCreate{imported}, set).ignores(set).owes(imported, "describe east")
	c := l.host(imported)
	equal(t, "the settings", c.Overrides(), config.Settings{Idle: time.Hour, Limits: limits})
	equal(t, "the labels", c.Labels.Map(), map[string]string{"a": "b", "plan": "pro"})
	equal(t, "the plan's limits", l.Plan(c, c.Holder).OwnLimits, limits)
	l.do(ChangeHost{Host: imported, UnsetSettings: []string{"idle", "limits.memory"}, UnsetLabels: []string{"a", "plan", "other"}})
	equal(t, "what is left", l.host(imported).Terms, claim.Terms{})
	l.parked(imported, false).refuses(fault.Conflict, set)
}

func TestAHostsOwnIdleDecidesWhetherItIsAlwaysOn(t *testing.T) {
	l := deployed(t)
	alwaysOn := func(want ...string) {
		t.Helper()
		var got []string
		for c := range l.AlwaysOn() {
			got = append(got, c.Name)
		}
		equal(t, "the hosts that are always on", got, want)
	}
	idle := func(host HostRef, span time.Duration) ChangeHost {
		return ChangeHost{Host: host, Settings: config.Settings{Idle: span}}
	}
	app, _ := l.App(notes)
	build, _ := l.Build(app.Build)
	withAppsIdle := func(span time.Duration) {
		changed := *build
		changed.Config.Idle = span
		l.builds.put(changed.ID.String(), &changed)
	}
	withAppsIdle(0)
	l.do(idle(first, time.Hour))
	alwaysOn(second.Name)
	withAppsIdle(time.Minute)
	alwaysOn()
	l.do(idle(first, config.Never))
	alwaysOn(first.Name)
	l.remove(first)
	alwaysOn()
}

func TestVariablesThatPrecedeAnAppReachItsFirstHost(t *testing.T) {
	env := []claim.Variable{{Name: "A", Value: "1"}}
	set := SetEnv{ID: "e", App: notes, Set: env, NewApp: true}
	l := enrolled(t).refuses(fault.NotFound, SetEnv{App: notes, Set: env}, SetEnv{App: "nobody/notes", Set: env, NewApp: true})
	l.do(set).ignores(set).refuses(fault.Conflict, CreateHost{Host: first, App: notes})
	l.do(deploy("r1", "old", first), CompleteCreate{first})
	equal(t, "the first start's variables", l.Start(l.host(first), true).Variables(), env)
}
