package limits

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

// bytesIn adds up the files at or below the paths. One that has just gone counts as empty.
func bytesIn(t *testing.T, patterns ...string) (total int64) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(patterns...))
	rig.Must(t, err)
	for _, path := range paths {
		rig.Must(t, filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				total += info.Size()
			}
			return nil
		}))
	}
	return total
}

func TestAnAppThatFloodsItsLogKeepsOnlyTheNewestLines(t *testing.T) {
	const limit, parts = 1 << 20, 16
	n := start(t, "--max-log-size=1MiB")
	// One line that is as long as the cap, and then many short ones.
	flood := fmt.Sprintf(`for i in $(seq %d); do head -c %d /dev/zero | tr '\0' x; touch ~/$i; done; seq 200000; echo the end; exec sleep 600`, parts, capBytes/parts)
	n.Deploy(rig.App{Config: []string{fmt.Sprintf(`sidecar = ["sh", "-c", %q]`, flood)}}, ada)
	home := filepath.Join(n.HostDir(ada), "..", "home")
	for part := 1; part <= parts; part++ {
		rig.Await(t, "the flood to go on", func() bool { _, err := os.Stat(filepath.Join(home, fmt.Sprint(part))); return err == nil })
	}
	rig.Await(t, "the flood to end", func() bool {
		return strings.Contains(n.Call(http.MethodGet, "/v1/hosts/"+ada+"/logs?tail=5", "").Body, "the end")
	})
	if size := bytesIn(t, n.HostDir(ada), "..", "log*"); size < limit/4 || size > limit {
		t.Errorf("the log has %d bytes, and its limit is %d", size, limit)
	}
	rig.Contains(t, n.Run("logs", ada, "--tail=0"), "--max-log-size", "200000")
}

func TestSleepersFarOverTheirDiskAreEvictedAndLoseNothing(t *testing.T) {
	n := start(t, "--max-sleeping-disk=256KiB")
	n.Deploy(rig.App{}, ada, bob)
	content := strings.Repeat("0123456789abcdef", 4<<20/16)
	file := "/file?path=" + n.Info(ada).Env["DATA_DIR"] + "/big"
	n.Post(ada, file, content).Is(t, http.StatusOK)
	n.Info(bob)
	n.Run("host", "sleep", ada)
	n.AwaitState(ada, "stored")
	rig.Await(t, "the eviction to be logged", func() bool { return strings.Contains(n.Log(), `"limit":"--max-sleeping-disk"`) })
	rig.Await(t, "the data to leave the disk", func() bool { return bytesIn(t, n.Data, "hosts", "*", "data") < 256<<10 })
	rig.Equal(t, "the file is whole", n.Get(ada, file).Is(t, http.StatusOK).Body == content, true)
}
