//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestSmallChangeToALargeFileCostsAFewReadsOfIt(t *testing.T) {
	const saved, excluded = "saved.localhost", "excluded.localhost"
	const rounds, change, target, mostStored = 20, 100, 5.0, 64 * kilobyte
	size := scaled(t, 100*megabyte)
	file := largeFile(t, "app.bin", size)
	for _, way := range []string{"closed", "open", "mapped"} {
		t.Run(way, func(t *testing.T) {
			miss := misses(t)
			n := startWorkNode(t, rig.Options{Binary: rig.Production(t)})
			createWith(n, saved, file)
			excluding := workApp(t, "excluding")
			excluding.Config = append(excluding.Config, "[data]", `exclude = ["app.bin"]`)
			n.Deploy(excluding, excluded)
			n.Post(excluded, fmt.Sprint("/file?bytes=", size), "").Is(t, http.StatusOK)
			path := "/file/" + way
			timePost(t, n, saved, path, change)
			flushDisks()

			var stored []float64
			read := &side{name: "a plain read", measure: func() time.Duration { return timeRead(t, file, size) }}
			unsaved := &side{name: "the change, excluded", measure: func() time.Duration { return timePost(t, n, excluded, path, change) }}
			gated := &side{name: "the change, saved", measure: func() time.Duration {
				before := n.Metric(sentBytes)
				took := timePost(t, n, saved, path, change)
				stored = append(stored, n.Metric(sentBytes)-before)
				return took
			}}
			showCounters := countReplication(n)
			interleave(scaled(t, rounds), read, unsaved, gated)
			if slices.Min(stored) < change {
				t.Fatalf("a change of %d random bytes was answered after %.0f were stored", change, slices.Min(stored))
			}

			report(fmt.Sprintf("A change of %d bytes in a file of %s that is %s", change, inMegabytes(size), way), read, unsaved, gated)
			added := (gated.median() - unsaved.median()) / read.median()
			fmt.Printf("saving adds %.2f plain reads, and stores at most %.1f KB\n", added, slices.Max(stored)/kilobyte)
			showCounters()
			if added > target {
				miss("saving adds %.2f times a plain read; the target is %.0f", added, target)
			}
			if slices.Max(stored) >= mostStored {
				miss("a change stored %.0f bytes; the target is under %.0f", slices.Max(stored), mostStored)
			}
		})
	}
}

// timeRead times one reading of a whole file.
func timeRead(t *testing.T, path string, size int) time.Duration {
	began := time.Now()
	file, err := os.Open(path)
	rig.Must(t, err)
	return timeDrain(t, began, file, size)
}

// timeDrain reads and closes a stream of size bytes, and returns the time since began.
func timeDrain(t *testing.T, began time.Time, stream io.ReadCloser, size int) time.Duration {
	// The wrappers make the copy use this buffer: io.Discard's own has only 8 KiB.
	read, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{stream}, make([]byte, 256<<10))
	took := time.Since(began)
	rig.Must(t, err)
	rig.Must(t, stream.Close())
	rig.Equal(t, "the bytes read", read, int64(size))
	return took
}
