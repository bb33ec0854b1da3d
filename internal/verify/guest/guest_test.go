//go:build guest

package guest

import (
	"regexp"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

func TestThePackageInAGuest(t *testing.T) {
	m := Start(t, Options{Cores: 1, MemoryMiB: 768, Payload: Payload{
		Programs: []string{"./internal/verify/guest/shellapp", "./internal/verify/ledgerapp"},
		Tests:    []string{"./internal/verify/guest/inside", "./internal/machine/process"},
	}})
	m.Run(t, "uname -r && systemctl enable --now torpor")
	names := m.Run(t, "./inside.test -test.list=^Test | grep -v -e ^TestPowerCut$ -e ^"+swapTests)
	for name := range strings.FieldsSeq(names) {
		t.Run(strings.TrimPrefix(name, "Test"), func(t *testing.T) { m.Test(t, "inside.test", "^"+name+"$") })
	}
	t.Run("PowerCut", func(t *testing.T) { cutPowerUnderWrites(t, m) })
	t.Run("PackageProcess", func(t *testing.T) { m.Test(t, "process.test", ".") })
}

// acknowledgement matches only whole lines, since the cut can come in the middle of one.
var acknowledgement = regexp.MustCompile(`(?m)^acknowledged (\S+ \d+)\n`)

func cutPowerUnderWrites(t *testing.T, m *Machine) {
	const writes = 200
	m.Begin(t, "./inside.test -step=write -test.run=PowerCut")
	var printed strings.Builder
	for count := 0; count < writes; {
		line, ended := m.ReadLine(t)
		if ended {
			t.Fatalf("the writers ended early:\n%s", &printed)
		}
		printed.WriteString(line + "\n")
		if acknowledgement.MatchString(line + "\n") {
			count++
		}
	}
	printed.WriteString(m.CutPower(t))
	m.Boot(t)

	found := m.Run(t, "./inside.test -step=read -test.run=PowerCut")
	acknowledged := acknowledgement.FindAllStringSubmatch(printed.String(), -1)
	unflushed := 0
	for _, match := range acknowledged {
		row := match[1]
		if !strings.Contains(found, "["+row+"]") {
			t.Errorf("%s was acknowledged, and is missing", row)
		}
		if !strings.Contains(found, "("+row+")") {
			unflushed++
		}
	}
	t.Logf("%d writes were acknowledged; a plain file that was given the same rows lost %d", len(acknowledged), unflushed)
	rig.Equal(t, "the cut lost what was not flushed", unflushed > 0, true)
}
