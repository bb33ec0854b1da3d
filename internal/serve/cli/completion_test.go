package cli

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
)

// directory has one of everything, and the hosts that it is given.
type directory struct {
	stub
	hosts []string
}

func (d directory) Hosts(_ context.Context, query wire.HostQuery) (page wire.HostPage, _ error) {
	for _, name := range slices.Sorted(slices.Values(d.hosts)) {
		if name <= query.After || !strings.Contains(name, query.Search) {
			continue
		}
		if len(page.Hosts) == query.Limit {
			page.Next = page.Hosts[query.Limit-1].Name
			break
		}
		page.Hosts = append(page.Hosts, wire.Host{Name: name})
	}
	return page, nil
}

func (directory) Apps(context.Context) (wire.AppList, error) {
	return wire.AppList{Apps: []wire.App{{Name: "acme/wiki"}, {Name: "notes"}}}, nil
}

func (directory) Nodes(context.Context) (wire.NodeList, error) {
	return wire.NodeList{Nodes: []wire.Member{{Name: "n1"}}}, nil
}

func (directory) Regions(context.Context) (wire.RegionList, error) {
	return wire.RegionList{Regions: []wire.Region{{Name: "eu"}}}, nil
}

func (directory) Accounts(context.Context) (wire.AccountList, error) {
	return wire.AccountList{Accounts: []wire.Account{{Name: "acme"}}}, nil
}

func (directory) Tokens(context.Context) (wire.TokenList, error) {
	return wire.TokenList{Tokens: []wire.Token{{ID: "t1", Name: "ci"}, {ID: "t2"}}}, nil
}

func (directory) Operations(context.Context, wire.OperationQuery) (wire.OperationList, error) {
	return wire.OperationList{Operations: []wire.Operation{{ID: "42"}}}, nil
}

// These end the list of choices, and tell the shell what else to offer.
const (
	orFiles   = ":0"
	orNothing = ":4"
	orFolders = ":16"
)

// tab returns what a shell is offered at the end of line.
func (s *shell) tab(line string) string {
	s.t.Helper()
	return strings.Join(strings.Fields(s.run("__completeNoDesc", strings.Split(line, " ")...).prints().stdout), " ")
}

func TestTabOffersWhatFitsEachArgumentAndFlag(t *testing.T) {
	sh := newShell(t, directory{hosts: []string{"acme.test", "acme.test.eu", "globex.test", "www.acme.test"}})
	for line, want := range map[string]string{
		"host res":                         "restart restore " + orNothing,
		"host show ":                       "acme.test acme.test.eu globex.test www.acme.test " + orNothing,
		"host wake acme.test":              "acme.test acme.test.eu " + orNothing,
		"host wake acme.test ":             orNothing,
		"host wake é":                      orNothing,
		"host alias add g":                 "globex.test " + orNothing,
		"host alias add globex.test ":      orNothing,
		"logs -f g":                        "globex.test " + orNothing,
		"exec g":                           "globex.test " + orNothing,
		"verify acme.test g":               "globex.test " + orNothing,
		"host create ":                     orNothing,
		"host create a --app ":             "acme/wiki notes " + orNothing,
		"host create a --app=n":            "notes " + orNothing,
		"host create a --import ":          orFiles,
		"host move a --node ":              "n1 " + orNothing,
		"host move a --region ":            "eu " + orNothing,
		"host move a --timeout ":           orNothing,
		"rollout status a":                 "acme/wiki " + orNothing,
		"env list --host g":                "globex.test " + orNothing,
		"deploy ":                          orFolders,
		"beta start . --hosts acme.test,g": "acme.test,globex.test " + orNothing,
		"node drain ":                      "n1 " + orNothing,
		"node token --roles edge,w":        "edge,worker " + orNothing,
		"region remove ":                   "eu " + orNothing,
		"region add ":                      orNothing,
		"account delete ":                  "acme " + orNothing,
		"token revoke ":                    "ci t2 " + orNothing,
		"token create --role d":            "deploy " + orNothing,
		"op cancel ":                       "42 " + orNothing,
		"maintenance set --health o":       "on off " + orNothing,
	} {
		if got := sh.tab(line); got != want {
			t.Errorf("torpor %s<Tab>: got %q, want %q", line, got, want)
		}
	}
}

func TestTabFindsAHostAmongThousandsAndNeverOffersPartOfThem(t *testing.T) {
	hosts := []string{"b.test"}
	for i := range 2 * wire.MaxPage {
		hosts = append(hosts, fmt.Sprintf("ab%04d.test", i), fmt.Sprintf("cb%04d.test", i))
	}
	sh := newShell(t, directory{hosts: hosts})
	equal(t, sh.tab("host show b"), "b.test "+orNothing)
	equal(t, sh.tab("host show cb1999"), "cb1999.test "+orNothing)
	equal(t, sh.tab("host show a"), orNothing)
}

func TestTabIsQuietWhenTheNodeRefusesOrHangs(t *testing.T) {
	refusing, tokenless := newShell(t, directory{hosts: []string{"a.test"}}), offline(t)
	refusing.env["TORPOR_TOKEN"], tokenless.env["TORPOR_TOKEN"] = "wrong", ""
	hanging := shellFor(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	for _, sh := range []*shell{refusing, tokenless, hanging} {
		equal(t, sh.tab("host show "), orNothing)
	}
}
