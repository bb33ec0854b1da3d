package cli

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// signUps notes each request as the node has understood it.
type signUps struct{ *hosts }

func (s signUps) CreateHost(_ ctx, req wire.CreateHost, _ string) (wire.Host, error) {
	return s.note(asJSON(req))
}

func (s signUps) Import(_ ctx, req wire.CreateHost, _ string, archive io.Reader) (wire.Host, error) {
	data, err := io.ReadAll(archive)
	if err != nil {
		return wire.Host{}, err
	}
	return s.note(asJSON(req), string(data))
}

func (s signUps) ChangeHost(_ ctx, _ string, req wire.HostChange) (wire.Host, error) {
	return s.note(asJSON(req))
}

func TestACreateTakesSecretsThatAreNotInItsArguments(t *testing.T) {
	node := signUps{oneHost()}
	sh := newShell(t, node)
	sh.env["KEY"], sh.stdin = "from the environment", strings.NewReader("OTHER=from input\nKEY=loses\n")
	sh.run("host create a --app notes --env A=1,2 --secret KEY --secret-file - --alias b,c --label plan=pro --idle 1h --cpu .5").prints("Created")
	equal(t, <-node.asked, `{"name":"a","app":"notes","env":{"A":"1,2"},"secrets":{"KEY":"from the environment","OTHER":"from input"},`+
		`"aliases":["b","c"],"labels":{"plan":"pro"},"settings":{"idle":"1h","limits":{"cpu":0.5}}}`)
	sh.stdin = strings.NewReader("the\ndata")
	sh.run("host create a --app notes --import - --secret KEY").prints("Created")
	equal(t, <-node.asked, `{"name":"a","app":"notes","secrets":{"KEY":"from the environment"}} the`+"\ndata")
}

func TestHostSetSendsOnlyWhatItNames(t *testing.T) {
	node := signUps{oneHost()}
	node.all[0].Labels, node.all[0].Settings = map[string]string{"plan": "pro"}, wire.Settings{Idle: `"1h"`, Limits: wire.Limits{CPU: "0.5"}}
	sh := newShell(t, node)
	sh.run("host set a --memory 1GiB --unset idle,open-files --unset limits.cpu --label plan=pro --unlabel trial").prints("idle=1h, limits.cpu=0.5")
	equal(t, <-node.asked, `{"settings":{"idle":null,"limits":{"memory":"1GiB","cpu":null,"open_files":null}},"labels":{"plan":"pro","trial":null}}`)
	sh.run("host show a").prints("idle=1h, limits.cpu=0.5", "plan=pro")
}

func TestWrongSettingsAndVariablesReachNoNodeAndShowNoSecret(t *testing.T) {
	sh := newShell(t, stub{})
	for line, mention := range map[string]string{
		"set a":                                         "something to change",
		"set a --idle 1h --unset idle":                  "both set and unset",
		"set a --label a=b --unlabel a":                 "both set and removed",
		"set a --unset plan":                            "--unlabel",
		"set a --label plan":                            "KEY=VALUE",
		"set a --cpu NaN":                               "a number",
		"create a --app n --secret hunter2":             "export it",
		"create a --app n --secret KEY hunter2":         "an argument too many",
		"create a --app n --secret KEY --hunter2":       "no flag",
		"create a --app n --secret hunter2!=":           "bad key",
		"create a --app n --import - --secret-file -":   "standard input",
		"create a --app n --env-file - --secret-file -": "standard input",
	} {
		refused := sh.run("host "+line).fails(2, fault.Usage, mention)
		equal(t, strings.Contains(refused.stderr, "hunter2"), false)
	}
	sh.run("host create a --app n --env A=1 --secret A=2").fails(1, fault.Invalid, "both as a variable and as a secret")
}
