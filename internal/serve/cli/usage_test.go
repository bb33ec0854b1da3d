package cli

import (
	"net/http"
	"testing"

	"torpor/internal/core/fault"
)

func offline(t *testing.T) *shell {
	return shellFor(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the node got %s %s", r.Method, r.URL) }))
}

func TestWrongUsageExitsWithTwoAndCallsNoNode(t *testing.T) {
	sh := offline(t)
	for line, mention := range map[string]string{
		"hots":                                 "did you mean host",
		"host":                                 "needs a command: adopt, alias, create",
		"host lst":                             "did you mean list or set?",
		"help nope":                            `no command "nope"`,
		"help host lst":                        "did you mean list or set?",
		"completion":                           "needs a command: bash",
		"completion nope":                      `no command "nope"`,
		"--nope":                               "unknown flag",
		"deploy":                               "needs DIR",
		"host list extra":                      `unexpected argument "extra"`,
		"host create a":                        "needs --app APP",
		"host fence a":                         "needs --generation N",
		"host fence a --generation -1":         `--generation takes a whole number above zero, not "-1"`,
		"host wake a --detach=maybe":           "true or false",
		"host wake a --timeout 0":              "above zero",
		"host delete a":                        "add --yes",
		"host delete a -y --incarnation=":      "must not be empty",
		"host restore a":                       "needs --at TIME or --point ID",
		"host restore a --at noon":             "10m ago",
		"host restore a --at 1m --point 1.1":   "not both",
		"host restore a --point 1.1 --as=":     "must not be empty",
		"host export a":                        "needs --out FILE",
		"host points a --limit -1":             "negative",
		"host create a --app b --import=":      "must not be empty",
		"exec a":                               "NAME -- COMMAND",
		"exec a ls":                            "NAME -- COMMAND",
		"verify --sample 0":                    "above zero",
		"host move a":                          "exactly one of",
		"host move a --node n --region r":      "exactly one of",
		"host move a --node n --cancel":        "exactly one of",
		"node token --ttl 0":                   "above zero",
		"region add eu":                        "needs --store URL",
		"region migrate eu":                    "--store URL or --cancel",
		"region remove eu --abandon":           "add --yes",
		"token create ci":                      "needs --role ROLE",
		"token create --role root":             "the roles are",
		"token create --role read --account=":  "must not be empty",
		"env list":                             "--app APP or --host NAME",
		"env set --app a":                      "needs KEY=VALUE",
		"env set A=1 --app a --host=":          "must not be empty",
		"env unset --app a":                    "needs KEY",
		"host pin a":                           "needs BUILD",
		"rollout retry a --build=":             "must not be empty",
		"op list --host=":                      "must not be empty",
		"logs a --tail -1":                     "negative",
		"logs a --tail x":                      "a whole number",
		"host fence a --generation 1 --owner=": "must not be empty",
		"host fence a --generation 1 --exclusive --owner me": "not both",
		"beta":                                       "needs a command: cancel",
		"beta start":                                 "needs DIR",
		"beta start .":                               "--hosts",
		"beta start . --hosts ,":                     "--hosts",
		"beta start . --hosts a --soak soon":         "--soak",
		"beta start . --hosts a --test=":             "must not be empty",
		"beta promote":                               "needs APP",
		"beta pause a b":                             `unexpected argument "b"`,
		"beta cancel a --with-data --keep-data":      "not both",
		"rollout hold a":                             "--host",
		"rollout release a":                          "--host",
		"rollout release a --host=":                  "must not be empty",
		"maintenance set":                            "a part of the policy",
		"maintenance set --enabled maybe":            "on or off",
		"maintenance set --concurrency many":         "a whole number",
		"maintenance set --timezone=":                "must not be empty",
		"maintenance run":                            "one of --host, --app and --all",
		"maintenance run --app a --all":              "one of --host, --app and --all",
		"rollout rollback a --with-data --keep-data": "not both",
	} {
		sh.run(line).fails(2, fault.Usage, mention, "--help")
		sh.run(line, "--json").failsInJSON(2, fault.Usage, mention)
	}
}

func TestHelpAndVersionNeedNoNode(t *testing.T) {
	sh := offline(t)
	sh.run("").prints("Available Commands")
	sh.run("help host fence").prints("--generation N")
	sh.run("host fence --help").prints("--generation N")
	sh.run("completion bash").prints("__start_torpor")
	for _, line := range []string{"version", "--version"} {
		sh.run(line).prints("torpor " + Version())
		equal(t, decode[map[string]string](sh.run(line, "--json"))["version"], Version())
	}
}
