//go:build full

package install

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// No systemd runs here, so a function stands in for it: it starts the unit's command with the settings file.
func TestTheManualsSettingsMakeAClusterThatServesOnPort80(t *testing.T) {
	r, l := readREADME(t), newLab(t)
	blocks := codeBlocks(read(t, rig.Root(t), "docs/install.md"), "Three machines and a bucket")
	rig.Equal(t, "the blocks of commands", len(blocks), 3)
	command := regexp.MustCompile(`\nExecStart=(.*)`).FindStringSubmatch(read(t, unpackDeb(t), unitFile))[1]
	systemctl := fmt.Sprintf("systemctl() { (set -a; source ./torpor.env; exec %s) & }\n", command)
	_, awaitNode, _ := strings.Cut(r.serve, "\n")

	l.addBucket()
	var shells []*terminal
	for i, block := range blocks[1:] {
		term := l.addMachine(i + 1).withArchive(r)
		term.run("tar -xzf " + archiveName + " --strip-components=1 systemd/torpor.env")
		term.run("KEY_ID=$AWS_ACCESS_KEY_ID SECRET_KEY=$AWS_SECRET_ACCESS_KEY; unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY")
		if i > 0 {
			term.run("TOKEN=" + shells[0].run("torpor node token"))
		}
		term.run(systemctl + strings.ReplaceAll(block, "/"+settingsFile, "torpor.env") + awaitNode)
		shells = append(shells, term)
	}
	rig.Equal(t, "the nodes", len(rig.Decode[[]wire.Member](t, shells[1].run("torpor node list --json"))), 2)
	shells[0].run(r.writeApp + "torpor deploy ./notes --host acme.example.com")
	for _, address := range []string{"10.0.0.1", "10.0.0.2"} {
		rig.Contains(t, shells[1].run("curl -fsS -H 'Host: acme.example.com' http://"+address), "Directory listing")
	}
}
