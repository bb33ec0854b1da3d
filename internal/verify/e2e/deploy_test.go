package e2e

import (
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

func version(label string, config ...string) rig.App {
	return rig.App{Args: []string{"-version", label}, Config: config}
}

func TestASecondDeploySwapsAwakeHostsUnderLoadWithNoFailedRequest(t *testing.T) {
	const sleeper = "sleeper.localhost"
	n := start(t)
	n.Deploy(version("1"), ada, bob, sleeper)
	stopAda, stopBob := load(t, n, ada), load(t, n, bob)
	for _, label := range []string{"2", "3"} {
		n.Run("deploy", n.Folder(version(label)))
		rig.Equal(t, "the version on "+ada, n.Info(ada).Version, label)
		rig.Equal(t, "the version on "+bob, n.Info(bob).Version, label)
	}
	hasEachRowOnce(t, n, ada, stopAda())
	hasEachRowOnce(t, n, bob, stopBob())
	hasJournal(t, n, sleeper, "")
	rig.Equal(t, "the version on the sleeper", n.Info(sleeper).Version, "3")
}

func TestAFailedDeployLeavesTheEarlierBuildServing(t *testing.T) {
	n := start(t)
	n.Deploy(version("1"), ada, bob)
	addRow(t, n, ada, "kept")
	build := n.Host(ada).Build
	broken := n.Folder(rig.App{Args: []string{"-exit=1", "-say=no such table"}})
	rig.Contains(t, n.Try("deploy", broken).Exits(t, 1).Stderr, "no such table")

	hasRows(t, n, ada, "kept")
	for _, host := range []string{ada, bob} {
		rig.Equal(t, "the version on "+host, n.Info(host).Version, "1")
	}
	rig.Equal(t, "the app's build", rig.JSON[wire.App](n, "app", "show", "app").Build, build)
}

func TestTheSameFolderIsTheSameBuild(t *testing.T) {
	n := start(t)
	n.Deploy(version("1"), ada)
	build := n.Host(ada).Build
	n.Deploy(version("1"), ada)
	rig.Equal(t, "the build", n.Host(ada).Build, build)
	rig.Equal(t, "builds", len(rig.JSON[wire.App](n, "app", "show", "app").Builds), 1)
}

func TestInitRunsOncePerHostAndMigrateOncePerBuild(t *testing.T) {
	hooks := []string{`init = ["./app", "-role=init"]`, `migrate = ["./app", "-role=migrate"]`}
	const stop = " app-term app-exit "
	n := start(t)
	n.Deploy(version("1", hooks...), ada, bob)
	sleep(t, n, ada)
	n.Shutdown()
	n.Restart()
	n.Info(ada)
	hasJournal(t, n, ada, "migrate init start"+stop+"start")

	n.Run("deploy", n.Folder(version("2", hooks...)))
	hasJournal(t, n, ada, "migrate init start"+stop+"start"+stop+"migrate start")
	n.Info(bob)
	hasJournal(t, n, bob, "migrate init start")
}

func TestAHookThatFailsOrHangsFailsTheDeployWithItsOutput(t *testing.T) {
	t.Parallel()
	for name, hook := range map[string]string{
		"init":    `init = ["./app", "-say=the hook spoke", "-exit=3"]`,
		"migrate": `migrate = ["./app", "-say=the hook spoke", "-role=migrate", "-hang"]`,
	} {
		t.Run(name, func(t *testing.T) {
			n := start(t, "--hook-timeout", "2s")
			deploy := n.Try("deploy", n.Folder(rig.App{Config: []string{hook}}), "--host", ada)
			rig.Contains(t, deploy.Exits(t, 1).Stderr, name, "the hook spoke")
			hasNoProcess(t, n, ada)
			rig.Equal(t, "apps and hosts", inventory(n), "")
		})
	}
}

func TestASidecarStartsAndStopsWithTheApp(t *testing.T) {
	n := start(t)
	n.Deploy(rig.App{Config: []string{`sidecar = ["./app", "-role=sidecar", "-say=the sidecar spoke"]`}}, ada)
	for wake := 1; wake <= 2; wake++ {
		n.Info(ada)
		awaitEvent(t, n, ada, "sidecar", wake)
		rig.Equal(t, "processes", len(n.Processes(ada)), 2)
		sleep(t, n, ada)
		rig.Equal(t, "clean exits of the sidecar", n.Count(ada, "sidecar-exit"), wake)
	}
	awaitLog(t, n, ada, "the sidecar spoke")
}
