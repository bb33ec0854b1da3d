//go:build full

package install

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"torpor/internal/serve/wire"
	"torpor/internal/verify/rig"
)

// readme has the README's blocks of commands.
type readme struct {
	checkoutDemo, test, goInstall, unpack, demo, writeApp, serve, useApp, addMachines string
}

var codeBlock = regexp.MustCompile("(?s)\n```sh\n(.*?\n)```")

func codeBlocks(page, heading string) (blocks []string) {
	_, section, _ := strings.Cut(page, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range codeBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// readREADME fails if one of these sections has a block that no test runs.
func readREADME(t *testing.T) (r readme) {
	text := read(t, rig.Root(t), "README.md")
	for heading, blocks := range map[string][]*string{
		"Try it": {&r.checkoutDemo, &r.test}, "Install": {&r.goInstall, &r.unpack, &r.demo},
		"Run your own app": {&r.writeApp, &r.serve, &r.useApp}, "Add machines": {&r.addMachines},
	} {
		found := codeBlocks(text, heading)
		rig.Equal(t, "the blocks of commands under "+heading, len(found), len(blocks))
		for i, block := range blocks {
			*block = found[i]
		}
	}
	// CI runs this one as a step of its own.
	rig.Contains(t, read(t, rig.Root(t), ".ci/run"), "\nstep "+r.test)
	r.unpack = strings.ReplaceAll(r.unpack, "amd64", runtime.GOARCH)
	return r
}

// withArchive opens a terminal in which the program has been installed from the archive.
func (m *machine) withArchive(r readme) *terminal {
	term := m.open()
	term.run("cp " + released(m.t, archiveName) + " .")
	term.run(r.unpack)
	return term
}

// tryDemo starts the demo with command, visits its sites and ends it.
func tryDemo(t *testing.T, command string, term *terminal) {
	term.start(command)
	sites := regexp.MustCompile(`http://\w+\.localhost\S*`).FindAllString(term.await("Ctrl-C"), -1)
	rig.Equal(t, "the demo's sites", len(sites), 2)
	browser := term.open()
	for _, site := range sites {
		rig.Contains(t, browser.run("curl -fsS "+site), "No notes yet")
	}
	term.signal(syscall.SIGINT)
	term.await(term.prompt())
}

// tryOnOneMachine follows the README from the demo to the user's own app.
func tryOnOneMachine(t *testing.T, r readme, term *terminal) {
	tryDemo(t, r.demo, term)
	rig.Contains(t, term.run(r.writeApp+r.serve+r.useApp), "acme.localhost is asleep", "Hello, Acme\n")
	rig.Contains(t, term.open().run("curl -fsS http://globex.localhost:8080/"), "Directory listing")
	term.run("kill $! && wait $!")
}

func TestTheREADMEWorksFromTheArchive(t *testing.T) {
	r := readREADME(t)
	term := newLab(t).addMachine(1).withArchive(r)
	rig.Contains(t, term.run("id -u; torpor version"), fmt.Sprintln(rig.Nobody), version)
	tryOnOneMachine(t, r, term)
}

func TestTheREADMEWorksFromAFreshClone(t *testing.T) {
	r := readREADME(t)
	m := newLab(t).addMachine(1)
	clone := filepath.Join(m.home, "torpor")
	output(t, "git", "clone", "--quiet", "--no-hardlinks", rig.Root(t), clone)
	// Go's version is the commit's tag, or else ends in its id.
	commit := strings.TrimSpace(output(t, "git", "-C", clone, "tag", "--points-at", "HEAD", "--list", "v[01].*"))
	commit = cmp.Or(commit, output(t, "git", "-C", clone, "rev-parse", "HEAD")[:12])
	output(t, "chown", "-R", fmt.Sprintf("%d:%[1]d", rig.Nobody), clone)

	// This machine's caches stand in for the network and spare minutes of compiling. To read them is the builder's one privilege.
	caches := strings.Split(output(t, "go", "env", "GOMODCACHE", "GOCACHE"), "\n")
	builder := m.open(unix.CAP_DAC_READ_SEARCH)
	builder.run(fmt.Sprintf("mkdir -p .cache/go-build && cp -Rs %q/?? .cache/go-build", caches[1]))
	builder.run(fmt.Sprintf("export GOMODCACHE=%q GOPROXY=off GOTOOLCHAIN=local CGO_ENABLED=0; cd torpor", caches[0]))
	// After Ctrl-C, "go run" exits with 1 even if the program ended well. It reports a program that did not.
	tryDemo(t, strings.TrimSpace(r.checkoutDemo)+" || [ $? = 1 ]", builder)
	failure := regexp.MustCompile(`(?m)^(exit status|signal:) .*`).FindString(builder.shell.Stderr.String())
	rig.Equal(t, "the failure that go run reports", failure, "")
	path := builder.run(r.goInstall + `printf %s "$PATH"`)
	rig.Must(t, os.RemoveAll(clone))

	term := m.open()
	term.run(fmt.Sprintf("PATH=%q", path))
	rig.Contains(t, term.run("torpor version"), commit)
	tryOnOneMachine(t, r, term)
}

func TestTheREADMEsThreeMachinesOutliveTheLossOfOne(t *testing.T) {
	r, l := readREADME(t), newLab(t)
	lines := slices.Collect(strings.Lines(r.addMachines))
	rig.Equal(t, "the commands that add machines", len(lines), 4)
	serve, newToken := []string{lines[0], lines[2], lines[3]}, lines[1]
	_, awaitNode, _ := strings.Cut(r.serve, "\n")

	l.addBucket()
	var daemons, shells []*terminal
	for i := range serve {
		m := l.addMachine(i + 1)
		shells, daemons = append(shells, m.withArchive(r)), append(daemons, m.withArchive(r))
		if i > 0 {
			daemons[i].run("TOKEN=" + shells[0].run(newToken))
		}
		daemons[i].start(serve[i])
		shells[i].run(awaitNode)
	}
	rig.Await(t, "three voters", func() bool {
		members := rig.Decode[[]wire.Member](t, shells[0].run("torpor node list --json"))
		return len(members) == 3 && !slices.ContainsFunc(members, func(m wire.Member) bool { return !m.Voter })
	})
	rig.Contains(t, shells[0].run(r.writeApp+r.useApp), "Hello, Acme\n")

	holder := rig.Decode[wire.Host](t, shells[0].run("torpor host show acme.localhost --json")).Node
	lost := slices.IndexFunc(daemons, func(term *terminal) bool { return term.name == holder })
	daemons[lost].signal(syscall.SIGKILL)
	rig.Equal(t, "the page", shells[(lost+1)%3].run("curl -fsS --retry 3 http://acme.localhost:8080/"), "Hello, Acme\n")
}
