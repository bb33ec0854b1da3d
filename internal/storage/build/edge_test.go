package build

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"torpor/internal/core/config"
)

func TestADeployChecksStaticFoldersAndReadsPages(t *testing.T) {
	folder, file := Entry{Kind: Folder}, Entry{Kind: Plain}
	link := func(target string) Entry { return Entry{Kind: Symlink, Target: target} }
	contents := map[string]string{"ok.html": "\ufeff<p>é", "large.html": strings.Repeat("a", config.MaxPage+1), "latin.html": "caf\xe9"}
	open := func(at location) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(contents[at.name])), nil
	}
	files := Listing{
		"public": folder, "public/up": folder, "other": folder, "alias": link("public"), "out": link("/etc"),
		"ok.html": file, "large.html": file, "latin.html": file, "empty.html": file,
	}
	image := &Image{Files: Listing{"srv": folder, "www": link("/srv"), "volume": folder}}
	for lines, want := range map[string]string{
		"static.'/' = 'alias'\ndata.paths = ['other']\npages.failed = 'ok.html'": "<nil> <p>é",
		"static.'/' = '.'":                                            "<nil>",
		"static.'/' = 'missing'":                                      "does not exist in the build",
		"static.'/' = 'ok.html'":                                      "is a file",
		"static.'/' = 'out'":                                          "leaves the build",
		"static.'/' = '/srv'":                                         "has no image",
		"static.'/' = '.'\ndata.paths = ['other']":                    `overlaps "other"`,
		"static.'/' = 'alias'\ndata.paths = ['public/up']":            "overlaps",
		"static.'/' = 'public'\ndata.paths = ['alias/new']":           "overlaps",
		"static.'/' = 'public/up'\ndata.scratch = ['public']":         "overlaps",
		"image = 'a'\nstatic.'/' = '/www'":                            "<nil>",
		"image = 'a'\nstatic.'/' = '/public'":                         "does not exist in the image",
		"image = 'a'\nstatic.'/' = '/volume'":                         "overlaps",
		"image = 'a'\nstatic.'/' = '/www'\ndata.paths = ['/srv/new']": "overlaps",
		"pages.stopped = 'missing.html'":                              "does not exist",
		"pages.stopped = 'public'":                                    "is a folder",
		"pages.stopped = 'large.html'":                                "32 KiB",
		"pages.stopped = 'latin.html'":                                "not UTF-8",
		"pages.stopped = 'empty.html'":                                "is empty",
	} {
		cfg, err := config.Parse([]byte("name = 'a'\nrun = ['a']\n" + lines))
		if err != nil {
			t.Fatal(err)
		}
		m := &Manifest{Files: files}
		if cfg.HasImage() {
			m.Image, cfg.Image.Volumes = image, []string{"/volume"}
		}
		err = m.configureEdge(&cfg, open)
		if got := fmt.Sprint(err, " ", cfg.Pages.Failed.HTML); !strings.Contains(got, want) {
			t.Errorf("%q: got %s; want %s", lines, got, want)
		}
	}
}
