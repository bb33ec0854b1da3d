//go:build guest

package inside

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"torpor/internal/verify/rig"
)

var step = flag.String("step", "", `"write" before a power cut, and "read" after it`)

// plainFile gets every acknowledged row and is never flushed, which shows that the cut can lose a write.
const plainFile = "/var/lib/rows"

// The test outside cuts the power, and compares what the two steps print.
func TestPowerCut(t *testing.T) {
	switch *step {
	case "write":
		awaitNode(t)
		writeWithoutEnd(t, deploy(t, "shellapp", "file"), deploy(t, "ledgerapp", "sqlite"))
	case "read":
		awaitNode(t)
		printRows(t, "file.localhost", "sqlite.localhost")
	default:
		t.Skip("it is run in two steps, around a power cut")
	}
}

func writeWithoutEnd(t *testing.T, hosts ...host) {
	plain, err := os.OpenFile(plainFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	rig.Must(t, err)
	var writing sync.WaitGroup
	for _, h := range hosts {
		writing.Go(func() {
			for row := 0; !t.Failed(); row++ {
				reply := h.post("/rows", fmt.Sprint(row))
				if reply.Err != nil || reply.Status != http.StatusOK {
					t.Errorf("row %d of %s: %v", row, h, reply)
					return
				}
				_, err := fmt.Fprintf(plain, "(%s %d)", h, row)
				if err != nil {
					t.Error(err)
				}
				fmt.Println("acknowledged", h, row)
			}
		})
	}
	writing.Wait()
}

func printRows(t *testing.T, hosts ...host) {
	for _, h := range hosts {
		for row := range strings.FieldsSeq(h.get("/rows").Is(t, http.StatusOK).Body) {
			fmt.Printf("[%s %s]", h, row)
		}
		fmt.Println()
		h.post("/rows", "after").Is(t, http.StatusOK)
		run(t, "torpor", "verify", string(h))
	}
	// The cut may have lost the file itself.
	plain, _ := os.ReadFile(plainFile)
	fmt.Printf("%q\n", strings.Trim(string(plain), "\x00"))
}
