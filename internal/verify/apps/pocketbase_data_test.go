//go:build full

package apps

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	"torpor/internal/verify/rig"
)

// notebook is PocketBase with a collection of notes, each with a file.
type notebook struct{ site }

type noteList struct {
	Items []struct{ ID, Text, File string }
}

func pocketBaseBuild(t *testing.T, n *rig.Node) string {
	t.Helper()
	build := documentedBuild(t, n, "PocketBase")
	rig.Mirror(t, rig.Tool(t, "pocketbase"), filepath.Join(build, "pocketbase"))
	return build
}

func deployNotebook(t *testing.T, n *rig.Node, build string) notebook {
	t.Helper()
	s := deploy(t, n, build, notesHost)
	s.exec("sh", "-c", fmt.Sprintf(`./pocketbase superuser upsert %s %s --dev=false --dir "$DATA_DIR"`, email, password))
	login := s.post("/api/collections/_superusers/auth-with-password", fmt.Sprintf(`{"identity": %q, "password": %q}`, email, password))
	s.header.Set("Authorization", rig.Decode[pocketBase](t, login.Is(t, http.StatusOK).Body).Token)
	s.post("/api/collections", `{"name": "notes", "fields": [{"name": "text", "type": "text"}, {"name": "file", "type": "file"}]}`).Is(t, http.StatusOK)
	return notebook{s}
}

func (b notebook) write(text string) {
	b.t.Helper()
	b.upload(records, "file", text).Is(b.t, http.StatusOK)
}

// hasNotes checks that the notes are exactly texts, in order.
func (b notebook) hasNotes(texts ...string) {
	b.t.Helper()
	var got []string
	for _, note := range rig.Decode[noteList](b.t, b.page(records+"?sort=@rowid")).Items {
		got = append(got, note.Text)
		checkContents(b.t, note.Text, b.page("/api/files/notes/"+note.ID+"/"+note.File))
	}
	if !slices.Equal(got, texts) {
		b.t.Fatalf("the notes are %q, want %q", got, texts)
	}
}

func TestPocketBaseKeepsItsRecordsAndUploadsWithoutItsLocalFolder(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		b := deployNotebook(t, n, pocketBaseBuild(t, n))
		b.outlivesItsFolder(b.write, b.hasNotes)
	})
}

func TestPocketBaseRestoresItsOwnBackupAndLaterWritesAreSaved(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		b := deployNotebook(t, n, pocketBaseBuild(t, n))
		b.write("kept")
		b.post("/api/backups", `{"name": "own.zip"}`).Is(t, http.StatusNoContent)
		b.write("undone")
		b.hasNotes("kept", "undone")

		before := n.Processes(notesHost)
		rig.Equal(t, "processes before the restore", len(before), 1)
		b.post("/api/backups/own.zip/restore", "").Is(t, http.StatusNoContent)
		// PocketBase answers first and restores afterwards. Until it has started
		// again, it says that no backup can be made.
		rig.Await(t, "PocketBase to come back on its backup", func() bool {
			notes, health := b.get(records), b.get("/api/health")
			return notes.Status == http.StatusOK && len(rig.Decode[noteList](t, notes.Body).Items) == 1 &&
				health.Status == http.StatusOK && rig.Decode[struct{ Data struct{ CanBackup bool } }](t, health.Body).Data.CanBackup
		})
		rig.Equal(t, "the processes after the restore", fmt.Sprint(n.Processes(notesHost)), fmt.Sprint(before))

		b.outlivesItsFolder(b.write, func(texts ...string) { b.hasNotes(append([]string{"kept"}, texts...)...) })
		rig.Contains(t, b.page("/api/backups"), "own.zip")
	})
}
