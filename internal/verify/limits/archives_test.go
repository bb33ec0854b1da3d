package limits

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

var putBuild = "PUT /v1/builds/" + strings.Repeat("0", 40)

const importHost = "POST /v1/hosts/" + bob + "/import?app=app"

// bomb is a gzipped tar without end, whose files are full of zeros.
func bomb(entry func(i int) tar.Header) input {
	zeros := make([]byte, 1<<20)
	return func(w io.Writer) error {
		zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
		archive := tar.NewWriter(zipped)
		for i := 0; err == nil; i++ {
			header := entry(i)
			err = archive.WriteHeader(&header)
			for left := header.Size; left > 0 && err == nil; left -= int64(len(zeros)) {
				_, err = archive.Write(zeros[:min(left, int64(len(zeros)))])
			}
			err = errors.Join(err, zipped.Flush())
		}
		return err
	}
}

func filesOf(size int64) input {
	return bomb(func(i int) tar.Header { return tar.Header{Name: fmt.Sprint(i), Size: size} })
}

func refusedAsTooLarge(t *testing.T, reply rig.Reply, mention string) {
	t.Helper()
	refusedByAPI(t, reply, http.StatusRequestEntityTooLarge, "too-large", mention)
}

func TestArchivesWithoutEndAreRefusedAndLeaveNothing(t *testing.T) {
	n := start(t, "--max-build-size=32MiB", "--max-build-files=500", "--max-import-size=32MiB", "--max-import-files=500")
	n.Run("deploy", n.Folder(rig.App{}))
	before := bytesIn(t, n.Data)
	for call, flag := range map[string]string{putBuild: "--max-build-", importHost: "--max-import-"} {
		refusedAsTooLarge(t, upload(n, call, filesOf(1<<40)), flag+"size")
		refusedAsTooLarge(t, upload(n, call, filesOf(1<<20)), flag+"size")
		refusedAsTooLarge(t, upload(n, call, filesOf(0)), flag+"files")
		refusedAsTooLarge(t, upload(n, call, bomb(func(int) tar.Header { return tar.Header{Name: "./", Typeflag: tar.TypeDir} })), "headers")
		refusedAsTooLarge(t, upload(n, call, bomb(func(i int) tar.Header {
			return tar.Header{Name: fmt.Sprint("é", i), PAXRecords: map[string]string{"comment": strings.Repeat("a", 1e6)}}
		})), "headers")
	}
	n.Refuses("not-found", "host", "show", bob)
	// Raft's log grows in steps.
	rig.Await(t, "the uploads to be cleared away", func() bool { return bytesIn(t, n.Data) < before+8<<20 })
}

func TestAConfigOverItsLimitIsRefusedAndOneWithinARaisedLimitDeploys(t *testing.T) {
	n := start(t, "--max-config-size=512KiB")
	refusedAsTooLarge(t, upload(n, putBuild, bomb(func(int) tar.Header { return tar.Header{Name: "torpor.toml", Size: 1 << 30} })), "--max-config-size")

	padded := func(size int) string { return n.Folder(rig.App{Config: []string{"#" + strings.Repeat("a", size)}}) }
	n.Run("deploy", padded(500<<10))
	rig.Contains(t, n.Refuses("too-large", "deploy", padded(600<<10)), "--max-config-size")

	linked := padded(600 << 10)
	config := filepath.Join(linked, "torpor.toml")
	rig.Must(t, errors.Join(os.Rename(config, filepath.Join(linked, "real")), os.Symlink("real", config)))
	rig.Contains(t, n.Refuses("too-large", "deploy", linked), "--max-config-size")

	// The command is under the cap too, and refuses this by itself.
	rig.Must(t, os.Truncate(config, 1<<30))
	rig.Contains(t, n.Refuses("invalid-config", "deploy", linked), "--max-config-size")
	rig.Contains(t, n.Try("serve", "--data", n.Data, "--max-config-size=2MiB").Exits(t, 2).Text(), "at most 1MiB")
}

func TestArchivesThatEscapeTheirFolderAreRefused(t *testing.T) {
	n := start(t)
	n.Run("deploy", n.Folder(rig.App{}))
	outside := rig.Dir(t)
	for why, headers := range map[string][]tar.Header{
		"escapes its folder": {{Name: strings.Repeat("../", 20) + outside + "/file"}},
		outside:              {{Name: outside + "/file"}},
		"through a symlink":  {{Name: "out", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "out/file"}},
		"hard link":          {{Name: "token", Typeflag: tar.TypeLink, Linkname: filepath.Join(n.Data, "admin.token")}},
	} {
		archive := bomb(func(i int) tar.Header { return headers[min(i, len(headers)-1)] })
		refusedByAPI(t, upload(n, putBuild, archive), http.StatusBadRequest, "invalid-build", why)
		refusedByAPI(t, upload(n, importHost, archive), http.StatusBadRequest, "invalid", why)
	}
	left, err := os.ReadDir(outside)
	rig.Must(t, err)
	rig.Equal(t, "files outside", len(left), 0)
}
