//go:build full

package apps

import (
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

const formType = "application/x-www-form-urlencoded"

var securityToken = regexp.MustCompile(`name="sectok" value="(\w+)"`)

func logInToDokuWiki(wiki site) {
	wiki.t.Helper()
	form := url.Values{"do": {"login"}, "u": {"admin"}, "p": {password}}
	reply := wiki.send(http.MethodPost, "/doku.php", formType, form.Encode()).Is(wiki.t, http.StatusFound)
	var cookies []string
	for _, cookie := range (&http.Response{Header: reply.Header}).Cookies() {
		if cookie.MaxAge >= 0 {
			cookies = append(cookies, cookie.Name+"="+cookie.Value)
		}
	}
	wiki.header.Set("Cookie", strings.Join(cookies, "; "))
}

func TestTwoHostsOfDokuWikiKeepTheirPagesAtItsFixedPaths(t *testing.T) {
	rig.NeedRoot(t, "only root can list the package's data folder")
	t.Parallel()
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	build := documentedBuild(t, n, "PHP: DokuWiki")
	rig.Contains(t, n.Try("deploy", build, "--host", "wiki.localhost").Exits(t, 1).Text(), "set this secret")
	setAdminPassword(n, "dokuwiki")
	first := deploy(t, n, build, "wiki.localhost")
	wikis := []site{first, first.sibling("dokuwiki")}
	for _, wiki := range wikis {
		logInToDokuWiki(wiki)
		token := securityToken.FindStringSubmatch(wiki.page("/doku.php?id=torpor&do=edit"))
		if token == nil {
			t.Fatalf("the admin of %s gets no form", wiki.host)
		}
		form := url.Values{"id": {"torpor"}, "do[save]": {"1"}, "wikitext": {"This is " + wiki.host}, "sectok": {token[1]}}
		wiki.send(http.MethodPost, "/doku.php", formType, form.Encode()).Is(t, http.StatusFound)
		if page := n.Get(wiki.host, "/doku.php?id=torpor&do=export_raw"); page.Err != nil || strings.Contains(page.Body, "This is") {
			t.Errorf("a visitor with no login gets %v", page)
		}
	}
	for _, wiki := range wikis {
		wiki.evict()
		rig.Equal(t, "the page", wiki.page("/doku.php?id=torpor&do=export_raw"), "This is "+wiki.host)
		rig.Contains(t, wiki.page("/doku.php?id=torpor"), "This is "+wiki.host)
	}
	if _, err := os.Stat("/var/lib/dokuwiki/data/pages/torpor.txt"); err == nil {
		t.Error("the machine's own wiki has the page")
	}
}
