package datafolder

import (
	"maps"
	"path/filepath"
	"testing"
)

func TestSchemasChangeWithDefinitionsAndNotWithRowsOrReplication(t *testing.T) {
	schemas := func(script string) map[string]string {
		dir := t.TempDir()
		must(t, open(t, filepath.Join(dir, "sub", "app.db"), notes+script).Close())
		found, err := Schemas(t.Context(), dir, filepath.Clean)
		must(t, err)
		return found
	}
	before := schemas("")
	if len(before) != 1 || before["sub/app.db"] == "" {
		t.Fatalf("found %q", before)
	}
	for script, changes := range map[string]bool{
		"ALTER TABLE notes ADD COLUMN author":         true,
		"CREATE TABLE tags (name)":                    true,
		"DROP INDEX by_text":                          true,
		"PRAGMA user_version = 2":                     true,
		"INSERT INTO notes VALUES ('third'); ANALYZE": false,
		"CREATE TABLE _litestream_seq (id INTEGER PRIMARY KEY, seq INTEGER); CREATE TABLE _litestream_lock (id INTEGER)": false,
	} {
		if after := schemas(script); maps.Equal(before, after) == changes {
			t.Errorf("after %s, the schemas are %q", script, after)
		}
	}
}
