//go:build upgrade

package upgrade

import (
	"testing"

	"torpor/internal/verify/rig"
)

func TestAnOldNodeIsNamedWhenItCannotGiveATerminalOrRunASchedulesCommand(t *testing.T) {
	c := rig.Found(t, rig.Options{Binary: rig.OldRelease(t)}, "old", everyRole)
	c.UseBinary(rig.Torpor(t))
	old, today := c.Nodes[0], c.Join("n2", everyRole)
	old.Run("deploy", old.Folder(ledger(t)))
	old.Run("host", "create", "a.localhost", "--app", "app", "--node", "old")

	today.InTerminal("exec", "-it", "a.localhost", "--", "sh").Exits(1).Expect("the node old", "too old for --tty")
	rig.Equal(t, "a plain command's output", today.Run("exec", "a.localhost", "--", "echo", "hello"), "hello\n")

	scheduled := old.Folder(ledger(t, "[[schedule]]", `cron = "@daily"`, `run = ["./app"]`))
	rig.Contains(t, today.Refuses("conflict", "deploy", scheduled), "node old runs Torpor "+rig.OldVersion, "schedules.run")
	noneHasStopped(t, c)
}
