//go:build full

package apps

import (
	"net/http"
	"net/url"
	"os"
	"testing"

	"torpor/internal/verify/rig"
)

func TestTwoHostsOfDokuWikiKeepTheirPagesAtItsFixedPaths(t *testing.T) {
	rig.NeedRoot(t, "only root can list the package's data folder")
	t.Parallel()
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	first := deploy(t, n, documentedBuild(t, n, "DokuWiki"), "wiki.localhost")
	wikis := []site{first, first.sibling("dokuwiki")}
	for _, wiki := range wikis {
		form := url.Values{"id": {"torpor"}, "do[save]": {"1"}, "wikitext": {"This is " + wiki.host}}
		wiki.send(http.MethodPost, "/doku.php", "application/x-www-form-urlencoded", form.Encode()).Is(t, http.StatusFound)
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
