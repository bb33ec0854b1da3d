//go:build full

package apps

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"torpor/internal/verify/rig"
)

const (
	notesHost = "notes.localhost"
	records   = "/api/collections/notes/records"
)

// pocketBase has the fields that the test reads, from any of PocketBase's answers.
type pocketBase struct {
	ID, Token, Text, ClientID, Action string
	Record                            struct{ Text string }
}

func TestPocketBaseSleepsAndWakesWithItsRecordsAndItsRealtimeStream(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		n.Deploy(rig.App{
			Name:    "notes",
			Program: rig.Tool(t, "pocketbase"),
			Args:    []string{"serve", "--dev=false", "--dir", "${DATA_DIR}", "--http", "127.0.0.1:${PORT}"},
			Config: []string{
				`health = "/api/health"`,
				`idle = "1s"`,
				fmt.Sprintf(`init = ["./app", "superuser", "upsert", %q, %q, "--dev=false", "--dir", "${DATA_DIR}"]`, email, password),
			},
		}, notesHost)
		token := ""
		send := func(method, path, body string) rig.Reply {
			req := n.Request(method, notesHost, path, body)
			req.Header.Set("Content-Type", "application/json")
			req.Header.Set("Authorization", token)
			return n.Do(req)
		}
		post := func(path, body string) pocketBase {
			return rig.Decode[pocketBase](t, send(http.MethodPost, path, body).Is(t, http.StatusOK).Body)
		}
		awaitSleep := func() {
			n.AwaitState(notesHost, "asleep")
			rig.Equal(t, "processes while asleep", len(n.Processes(notesHost)), 0)
		}

		token = post("/api/collections/_superusers/auth-with-password", fmt.Sprintf(`{"identity": %q, "password": %q}`, email, password)).Token
		post("/api/collections", `{"name": "notes", "fields": [{"name": "text", "type": "text"}]}`)
		note := post(records, `{"text": "before the sleep"}`)
		awaitSleep()

		woken := send(http.MethodGet, records+"/"+note.ID, "").Is(t, http.StatusOK)
		rig.Equal(t, "the record", rig.Decode[pocketBase](t, woken.Body).Text, "before the sleep")
		if woken.Header.Get("Torpor-Wake") == "" {
			t.Fatal("the request did not wait for a wake")
		}

		stream := n.Stream(n.Request(http.MethodGet, notesHost, "/api/realtime", ""))
		events := bufio.NewScanner(stream)
		subscription := fmt.Sprintf(`{"clientId": %q, "subscriptions": ["notes/*"]}`, nextEvent(t, events).ClientID)
		send(http.MethodPost, "/api/realtime", subscription).Is(t, http.StatusNoContent)
		rig.Equal(t, "processes while awake", len(n.Processes(notesHost)), 1)
		post(records, `{"text": "after the wake"}`)
		event := nextEvent(t, events)
		rig.Equal(t, "the event", event.Action+": "+event.Record.Text, "create: after the wake")

		rig.Must(t, stream.Close())
		awaitSleep()
	})
}

func nextEvent(t *testing.T, events *bufio.Scanner) pocketBase {
	t.Helper()
	for events.Scan() {
		if data, ok := strings.CutPrefix(events.Text(), "data:"); ok {
			return rig.Decode[pocketBase](t, data)
		}
	}
	t.Fatalf("the realtime stream ended: %v", events.Err())
	return pocketBase{}
}
