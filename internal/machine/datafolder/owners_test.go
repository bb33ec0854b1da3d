package datafolder

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/machine/hostdir"
)

func TestAnExportHasItsOwnersInTheTarAndAnImportGivesThemBack(t *testing.T) {
	enter(t)
	const odd = "odd \xff\n\"name"
	owners := hostdir.Owners{"data": hostdir.ImageOwner(0, 0)}
	want := map[string]string{"none": "0:0"}
	for saved, inArchive := range map[string]string{"data/" + odd: odd, "data/.torpor": ".torpor/.torpor", "home/a": ".torpor/home/a", "paths/root/b": ".torpor/paths/root/b"} {
		must(t, write("in/"+saved, "text"))
		id := uint32(len(owners))
		owners[saved], want[inArchive] = hostdir.ImageOwner(id, 65535), fmt.Sprint(id, ":65535")
	}
	must(t, write("in/data/none", "text"))
	merged, err := layout.Merge("in", owners)
	var archive bytes.Buffer
	must(t, err, PackOwned(&archive, "in/data", merged))

	got := map[string]string{}
	for entries := tar.NewReader(bytes.NewReader(archive.Bytes())); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		if want[header.Name] != "" {
			got[header.Name] = fmt.Sprint(header.Uid, ":", header.Gid)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the tar's owners are %q, want %q", got, want)
	}

	must(t, Unpack(bytes.NewReader(archive.Bytes()), "plain", Limits{}))
	for out, content := range map[string][]byte{"tar": archive.Bytes(), "folder": packed(t, "plain")} {
		must(t, Unpack(bytes.NewReader(content), out+"/data", Limits{}))
		imported, err := layout.Split(out, Limits{})
		must(t, err)
		if !maps.Equal(imported, owners) || tree(t, out+"/paths")["root/b"] == "" {
			t.Errorf("%s: the owners are %v, and the paths %v", out, imported, tree(t, out+"/paths"))
		}
	}
}

func TestAListOfOwnersCountsOnlyInAnExportAndOnlyIfItIsSound(t *testing.T) {
	enter(t)
	const line = "1:2 \"data/a\"\n"
	must(t, write("own/data/"+ownerList, line))
	owners, err := layout.Split("own", Limits{})
	must(t, err)
	if len(owners) > 0 {
		t.Errorf("a folder without the marker has the owners %v", owners)
	}
	importWith := func(list string) error {
		dir := t.TempDir()
		must(t, write(dir+"/data/"+marker, markerText), write(dir+"/data/"+ownerList, list))
		_, err := layout.Split(dir, Limits{Files: 2})
		return err
	}
	for _, bad := range []string{`65536:0 "data"`, `-1:0 "data"`, `1:2 data`, `1:2 "data" more`, strings.Repeat("1", 1<<17)} {
		wantFault(t, importWith(line+bad), fault.Invalid, ownerList)
	}
	wantFault(t, importWith(line+line+line), fault.TooLarge, "--max-import-files")
}
