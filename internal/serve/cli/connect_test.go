package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"torpor/internal/core/fault"
)

func (s *shell) saveToken(text string) {
	delete(s.env, "TORPOR_TOKEN")
	must(s.t, os.WriteFile(filepath.Join(s.env["TORPOR_DATA"], "admin.token"), []byte(text), 0o600))
}

func TestTheTokenComesFromTheVariableAndThenTheDataFolder(t *testing.T) {
	sh := newShell(t, &hosts{})
	delete(sh.env, "TORPOR_TOKEN")
	sh.run("host list").fails(1, fault.Unauthorized, "admin.token", "TORPOR_DATA")
	sh.saveToken("\n")
	sh.run("host list").fails(1, fault.Unauthorized, "is empty")
	sh.saveToken("two\nlines")
	sh.run("host list").fails(1, fault.Unauthorized, "the one line")
	sh.saveToken("\ufeff" + goodToken + "\r\n")
	sh.run("host list").prints("NAME")
	sh.env["TORPOR_TOKEN"] = "wrong"
	sh.run("host list --json").failsInJSON(1, fault.Unauthorized, "unknown token")
}

// Looking up the token opens no connection, so none of these addresses is called.
func TestTheSavedTokenIsOnlyForLoopback(t *testing.T) {
	sh := offline(t)
	sh.saveToken(goodToken)
	c := &console{lookupEnv: sh.lookupEnv}
	for address, local := range map[string]bool{
		"127.0.0.1:1": true, "http://LOCALHOST:1": true, "[::1]:1": true, "0.0.0.0:1": true, ":1": true,
		"192.0.2.1:1": false, "https://node.invalid": false, "localhost.invalid:1": false, "127.0.0.1.invalid:1": false,
	} {
		api, err := parseAPI(address)
		must(t, err)
		token, err := c.token(api)
		if (token == goodToken) != local || (fault.CodeOf(err) == fault.Unauthorized) == local {
			t.Errorf("%s: got token %q and error %v", address, token, err)
		}
	}
}

func TestAnEmptyTokenOrAddressDoesNotFallBackToThisMachines(t *testing.T) {
	sh := newShell(t, &hosts{})
	sh.saveToken(goodToken)
	for _, empty := range []string{"", " \n"} {
		sh.env["TORPOR_TOKEN"] = empty
		sh.run("host list").fails(1, fault.Unauthorized, "TORPOR_TOKEN is set but empty")
		// Working out the address opens no connection.
		sh := shell{env: map[string]string{"TORPOR_API": empty}}
		_, err := (&console{lookupEnv: sh.lookupEnv}).address()
		equal(t, fault.CodeOf(err), fault.Usage)
	}
	sh.run("host list --api", "").fails(2, fault.Usage, "must not be empty")
}

// Making a client opens no connection, so none of these addresses is called.
func TestATokenLeavesTheMachineInPlainHTTPOnlyIfAllowed(t *testing.T) {
	for address, safe := range map[string]bool{
		"127.0.0.1:1": true, "http://localhost:1": true, "0.0.0.0:1": true, "https://node.invalid": true,
		"192.0.2.1:1": false, "http://node.invalid": false, "HTTP://node.invalid": false, "localhost.invalid:1": false,
	} {
		for setting, allowed := range map[string]bool{"": false, "false": false, "true": true} {
			sh := shell{env: map[string]string{"TORPOR_API": address, "TORPOR_TOKEN": goodToken, "TORPOR_ALLOW_HTTP": setting}}
			_, err := (&console{lookupEnv: sh.lookupEnv}).connect()
			if (err == nil) != (safe || allowed) {
				t.Errorf("%s with TORPOR_ALLOW_HTTP=%s gave %v", address, setting, err)
			}
		}
	}
}

func TestAnAddressThatIsNoPlainURLIsWrongUsage(t *testing.T) {
	for _, address := range []string{"ftp://node.invalid", "http://", "http://localhost@node.invalid", "node.invalid?token=x", "a b"} {
		_, err := parseAPI(address)
		equal(t, fault.CodeOf(err), fault.Usage)
	}
}

func TestTheFlagOverridesTheAddressVariable(t *testing.T) {
	offline(t).run("host list --api", newShell(t, &hosts{}).env["TORPOR_API"]).prints("NAME")
}

func TestARedirectIsNotFollowed(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	shellFor(t, http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect)).run("host list").fails(1, fault.Unavailable, "status 307")
}

func TestAnAnswerFromSomethingElseNamesTheRightPort(t *testing.T) {
	sh := shellFor(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) }))
	sh.run("host list").fails(1, fault.Unavailable, "--api port")
	sh.run("logs a").fails(1, fault.Unavailable, "--api port")
}

func TestALostAnswerSaysThatTheOutcomeIsUnknown(t *testing.T) {
	sh := shellFor(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	sh.run("host stop a").fails(1, fault.Unavailable, "may have been made")
	sh.run("host fence a --generation 1").fails(1, fault.FenceNotInstalled, "unknown")
}

func TestTheDefaultDataFolderDependsOnTheUser(t *testing.T) {
	sh := shell{env: map[string]string{"HOME": "/home/u", "XDG_STATE_HOME": "relative"}}
	equal(t, defaultDataDir(0, sh.getenv), "/var/lib/torpor")
	equal(t, defaultDataDir(1000, sh.getenv), "/home/u/.local/state/torpor")
	sh.env["XDG_STATE_HOME"] = "/state"
	equal(t, defaultDataDir(1000, sh.getenv), "/state/torpor")
}
