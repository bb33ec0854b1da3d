package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

type environment struct{ *hosts }

func (e environment) ChangeEnv(_ ctx, app string, req wire.EnvChange, detach bool) (wire.Env, error) {
	if detach {
		app += " detached"
	}
	_, err := e.note(app, req)
	return wire.Env{AwaitsDeploy: app == "mistyped"}, err
}

func (environment) Env(_ ctx, _, host string) (wire.Env, error) {
	return wire.Env{Variables: []wire.Variable{{Name: "A", Value: "one\n\x1b"}, {Name: "B", Secret: true, Host: host}}}, nil
}

func TestEnvCommandsAskForWhatTheySay(t *testing.T) {
	node, file := environment{oneHost()}, filepath.Join(t.TempDir(), ".env")
	must(t, os.WriteFile(file, []byte("\ufeffA=file\r\nB=file\r\n"), 0o600))
	sh := newShell(t, node)
	for _, c := range []struct{ line, stdin, asked string }{
		{"set A=b=c B= --app x", "", "x { [{A b=c false } {B  false }] [] false}"},
		{"set A=1 --secret --host a", "", "notes {a [{A 1 true }] [] false}"},
		{"set --file - --app x", "\xff\xfeA\x00=\x00\xe9\x00", "x { [{A é false }] [] false}"},
		{"set A --secret --app x", "\ufeff two\nlines \r\n", "x { [{A  two\nlines  true }] [] false}"},
		{"set A=arg --app x --file " + file, "", "x { [{B file false } {A arg false }] [] false}"},
		{"set --app x --secret --file -", "A=1", "x { [{A 1 true }] [] false}"},
		{"set A=1 --app x --new-app", "", "x { [{A 1 false }] [] true}"},
		{"unset A B --app x --host h", "", "x {h [] [A B] false}"},
	} {
		sh.stdin = strings.NewReader(c.stdin)
		sh.run("env " + c.line).prints("at its next wake")
		equal(t, <-node.asked, c.asked)
	}
	sh.run("env unset A --app x --detach").prints("torpor rollout status x")
	equal(t, <-node.asked, "x detached { [] [A] false}")
	equal(t, sh.run("env unset A --app x --json").stdout, "[]\n")
	sh.run("env list --host a").prints(`A    notes  one\n\x1b`, "B    a      (secret)")
	equal(t, fmt.Sprint(decode[[]wire.Variable](sh.run("env list --app x --secret --json"))), "[{B  true }]")
}

func TestSettingAVariableOfAnAppWithNoBuildWarnsEvenUnderJSON(t *testing.T) {
	node := environment{oneHost()}
	sh := newShell(t, node)
	for app, warns := range map[string]bool{"mistyped": true, "notes": false} {
		got := sh.run("env set A=1 --json --app " + app)
		<-node.asked
		equal(t, got.stdout, "[]\n")
		equal(t, strings.Contains(got.stderr, "torpor app delete "+app), warns)
	}
}

func TestNoEnvErrorQuotesAValue(t *testing.T) {
	sh := offline(t)
	for _, c := range []struct {
		line, stdin string
		status      int
		mention     string
	}{
		{"set A hunter2", "", 2, "argument 1 is not KEY=VALUE"},
		{"set A=1 hunter2 --secret", "", 2, "argument 2"},
		{"set hunter2+/=", "", 2, "bad key"},
		{"set A --hunter2", "", 2, "no flag"},
		{"set A -xhunter2", "", 2, "no flag"},
		{"set A --secret=hunter2", "", 2, "takes no value"},
		{"unset A=hunter2", "", 2, "not a key"},
		{"set A=hunter2\xff", "", 1, "not UTF-8"},
		{"set A --secret", "hunter2\x00", 1, "not UTF-8"},
		{"set A --secret", "\n", 1, "no value"},
		{"set A --secret", strings.Repeat("hunter2", maxEnvInput/6), 1, "limit"},
		{"set --file -", "A=1\r\n\r\nhunter2\r\n", 1, "input:3: the line is not KEY=VALUE"},
		{"set --file -", "A='a\nb'\nB=\"hunter2\n", 1, "input:3: the value's quote"},
		{"set --file -", "A='a'hunter2", 1, "input:1:"},
		{"set --file -", "A\x00=\x00", 1, "save it as UTF-8"},
		{"set --file -", "# hunter2\n", 1, "no variables"},
	} {
		sh.stdin = strings.NewReader(c.stdin)
		got := sh.run("env "+c.line, "--app", "x")
		got.fails(c.status, fault.Code(strings.Split(got.stderr, ": ")[1]), c.mention)
		equal(t, strings.Contains(got.stderr, "hunter2"), false)
	}
}

func TestADotenvFileMayHaveCommentsExportsAndQuotes(t *testing.T) {
	for text, want := range map[string]string{
		"# note\r\n\r\n  export A = b c  # note\r\n": "b c",
		"A=a#b":                      "a#b",
		"A= # note":                  "",
		"A=\n\n":                     "",
		`A=it's "$B"\n`:              `it's "$B"\n`,
		`A='a # \n"' # note`:         `a # \n"`,
		`A="a\"\n\\n\$ # \d"`:        "a\"\n\\n$ # \\d",
		"A=\"one\r\nB=two\"\r\n#end": "one\nB=two",
	} {
		set, err := parseDotenv(".env", text)
		must(t, err)
		equal(t, fmt.Sprint(set), fmt.Sprint([]wire.Variable{{Name: "A", Value: want}}))
	}
}

// openTerminal returns the side of a pseudo-terminal that a person has, and the side that a program has.
func openTerminal(t *testing.T) (person, program *os.File) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must(t, err)
	person = os.NewFile(uintptr(fd), "ptmx")
	t.Cleanup(func() { must(t, person.Close()) })
	must(t, person.SetDeadline(time.Now().Add(time.Minute)))
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(t, err)
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { must(t, program.Close()) })
	return person, program
}

func TestATypedSecretIsNotEchoedAndEchoComesBack(t *testing.T) {
	node := environment{oneHost()}
	for typed, want := range map[string]int{"hunter2\r": 0, "hunter2\x03": 1} {
		person, program := openTerminal(t)
		c := &console{stdin: program, stdout: io.Discard, stderr: program, lookupEnv: newShell(t, node).lookupEnv, canAsk: true}
		status := make(chan int, 1)
		go func() { status <- c.run(t.Context(), strings.Fields("env set A --secret --app x")) }()
		screen := bufio.NewReader(person)
		_, err := screen.ReadString(':')
		must(t, err)
		_, err = person.WriteString(typed)
		must(t, err)
		equal(t, <-status, want)
		_, err = person.WriteString("@")
		must(t, err)
		shown, err := screen.ReadString('@')
		must(t, err)
		equal(t, strings.Contains(shown, "hunter2"), false)
	}
	equal(t, <-node.asked, "x { [{A hunter2 true }] [] false}")
	equal(t, len(node.asked), 0)
}
