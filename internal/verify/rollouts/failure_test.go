package rollouts

import (
	"net/http"
	"syscall"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// onlyTheCanary checks that a failed build is in the book, and that the other host has not been touched.
func (s site) onlyTheCanary(reason, other string, pid int) {
	s.t.Helper()
	report := s.ends(wire.RolloutFailed)
	entry := report.Book[len(report.Book)-1]
	rig.Equal(s.t, "the entry", [3]string{entry.Build, entry.Host, entry.Reason}, [3]string{report.Rollout.Build, ada, reason})
	rig.Equal(s.t, "the process of the other host", s.Host(other).PID, pid)
	rig.Equal(s.t, "the app's output in the report", report.Rollout.Message, "")
}

func TestABuildThatNoClientReachesIsUndoneWithItsDataAndFailsNoRequest(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob)
	pid, check := s.Host(bob).PID, s.write(ada, bob)
	for _, bad := range []struct {
		release
		reason, told string
	}{
		{release{version: "crash", args: []string{"-exit=1"}, migrate: []string{addTable}}, "exited", "release crash gives up"},
		{release{version: "hang", args: []string{"-hang"}, migrate: []string{addTable}, config: []string{`start_timeout = "1s"`}}, "start-timeout", "start_timeout"},
		{release{version: "half", migrate: []string{addTable + "; DELETE FROM rows", "-exit=1"}}, "migrate-failed", "the migrate hook exited"},
	} {
		rig.Contains(t, s.deployFails(bad.release), ada, bad.reason, bad.told)
		s.onlyTheCanary(bad.reason, bob, pid)
		s.serves(ada, "1")
		s.has(ada, "/tables", "rows")
		rig.Equal(t, "the canary's attempt", s.line(ada).Attempt, "failed")
	}
	check()
}

func TestABuildThatExitsWhileSettlingWithNoClientIsUndoneWithItsData(t *testing.T) {
	s := open(t, lone(t), "app", ada)
	s.add(ada, "old")
	s.deploy(release{version: "2", migrate: []string{addTable}, settle: "1m"}, "--detach")
	rig.Await(t, "the canary to settle", func() bool { return s.report().Rollout.Settling == 1 })
	s.SetSwitch(ada, "exit-at-ping")
	rig.Equal(t, "the reason", s.ends(wire.RolloutFailed).Rollout.Reason, "crashed")
	s.serves(ada, "1")
	s.has(ada, "/tables", "rows")
	s.has(ada, "/rows", "old")
}

// answerBadly deploys a build that passes its probe and takes a write, and then answers 500.
func (s site) answerBadly(r release) {
	s.t.Helper()
	r.args, r.settle = []string{"-faulty"}, "1m"
	s.deploy(r, "--detach")
	rig.Await(s.t, "the canary to settle", func() bool { return s.report().Rollout.Settling == 1 })
	s.add(ada, "new")
	defer during(s.t, func() { s.Get(ada, "/") })()
	s.ends(wire.RolloutFailed)
}

func TestABuildThatAnswers500GoesBackAndItsWritesStayIfNoSchemaChanged(t *testing.T) {
	s := open(t, lone(t), "app", ada, bob)
	pid := s.Host(bob).PID
	s.add(ada, "old")
	s.answerBadly(release{version: "2"})
	s.onlyTheCanary("too-many-errors", bob, pid)
	s.serves(ada, "1")
	s.has(ada, "/rows", "old", "new")

	bad := release{version: "2", args: []string{"-faulty"}, settle: "1m"}
	rig.Contains(t, s.Refuses("conflict", s.deployArgs(bad, nil)...), "failure book", "rollout retry")
	rig.Contains(t, s.Run("rollout", "retry", "app", "--attempt", "2"), "Nothing was done")
	stop := during(t, func() { s.Get(ada, "/") })
	s.Refuses("deploy-failed", "rollout", "retry", "app", "--attempt", "1")
	stop()
	rig.Contains(t, s.Run("rollout", "retry", "app", "--attempt", "1"), "Nothing was done")
	rig.Equal(t, "the attempt", s.report().Book[0].Attempt, 2)
}

func TestAHostWhoseSchemaAFailedBuildChangedIsHeldUntilAnOperatorChooses(t *testing.T) {
	for way, check := range map[string]func(s site){
		"--with-data": func(s site) {
			s.Run("rollout", "rollback", "app", "--with-data")
			s.serves(ada, "1")
			s.has(ada, "/rows", "old")
			s.has(ada, "/tables", "rows")
		},
		"--keep-data": func(s site) {
			s.Run("rollout", "rollback", "app", "--keep-data")
			s.serves(ada, "1")
			s.has(ada, "/rows", "old", "new")
			s.has(ada, "/tables", "extra", "rows")
		},
		"a newer build": func(s site) {
			s.deployFails(release{version: "3", args: []string{"-exit=1"}}, "--host", ada)
			s.Get(ada, "/").Refused(s.t, "held-down")
			s.deploy(release{version: "4"}, "--host", ada)
			s.serves(ada, "4")
			s.has(ada, "/rows", "old", "new")
		},
	} {
		t.Run(way, func(t *testing.T) {
			s := open(t, lone(t), "app", ada, bob)
			pid := s.Host(bob).PID
			s.add(ada, "old")
			s.answerBadly(release{version: "2", migrate: []string{addTable}})
			s.onlyTheCanary("too-many-errors", bob, pid)
			held := s.Host(ada)
			rig.Equal(t, "the build that it is bound to", held.HeldBy, s.report().Rollout.Build)
			s.advises("1 held ["+ada+"], 1 unreached []", "logs deploy retry rollback-keep-data rollback-with-data")
			s.has(ada, "/rows", "old", "new")
			s.Refuses("conflict", "host", "restart", ada)
			rig.Equal(t, "its process", s.Host(ada).PID, held.PID)

			s.Run("host", "sleep", ada)
			s.Get(ada, "/").Refused(t, "held-down")
			rig.Equal(t, "its attempt", s.line(ada).Attempt, "down")
			rig.Equal(t, "the book says that it is held down", s.report().Book[0].HeldDown, true)
			dry := rig.JSON[wire.RolledBack](s.Node, "rollout", "rollback", "app", "--dry-run").Hosts
			rig.Equal(t, "the dry run", len(dry) == 1 && dry[0].Name == ada && dry[0].TookWrites, true)
			rig.Contains(t, s.Refuses("conflict", "rollout", "rollback", "app"), ada, "repeat this with --with-data", "or with --keep-data")
			s.Get(ada, "/").Refused(t, "held-down")
			s.advises("1 held ["+ada+"]", "deploy rollback-keep-data rollback-with-data")
			check(s)
			s.advises("", "")
			rig.Equal(t, "the build that it is bound to afterwards", s.Host(ada).HeldBy, "")
		})
	}
}

func TestACanaryIsJudgedByTheNewBuildsAnswersAloneAndNeverByTheirAbsence(t *testing.T) {
	s := open(t, lone(t), "app", ada)
	// A third of what this host's clients ask for has always failed.
	visit := func() {
		s.Get(ada, "/")
		s.Get(ada, "/")
		s.Get(ada, "/broken")
	}
	for range 30 {
		visit()
	}
	resume := s.Failpoint("settling", ada)
	s.deploy(release{version: "2"}, "--detach")
	s.awaitServing(ada, "2")
	for range 30 {
		visit()
	}
	resume()
	s.ends(wire.RolloutDone)

	for range 30 {
		s.Get(ada, "/broken").Is(t, http.StatusInternalServerError)
	}
	s.deploy(release{version: "3", settle: "300ms"})
	s.serves(ada, "3")
}

func TestAHostThatNeverWokeOutlivesBeingTheCanaryOfABadBuild(t *testing.T) {
	s := open(t, lone(t), "app")
	s.create(ada, "")
	s.deployFails(release{version: "2", args: []string{"-exit=1"}, migrate: []string{addTable}})
	s.serves(ada, "1")
	s.has(ada, "/tables", "rows")
}

func TestABuildWhoseFailureWasNotRecordedAdmitsNoClientAtItsNextStart(t *testing.T) {
	s := open(t, lone(t), "app", ada)
	s.add(ada, "old")
	s.deploy(release{version: "2", migrate: []string{addTable}, settle: "1m"}, "--detach")
	s.awaitOp(ada, "campaign", "awaiting-health")
	s.Failpoint("verdict-lost", ada)
	rig.Must(t, syscall.Kill(s.Host(ada).PID, syscall.SIGKILL))
	rig.Equal(t, "the reason", s.ends(wire.RolloutFailed).Rollout.Reason, "crashed")
	rig.Contains(t, s.Log(), "could not record that a build has failed")
	s.awaitServing(ada, "1")
	s.has(ada, "/tables", "rows")
	s.has(ada, "/rows", "old")
}
