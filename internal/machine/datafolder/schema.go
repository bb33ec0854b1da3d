package datafolder

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// Schemas returns the schema of each database below dir that has one, by path.
// As with CheckDatabases, dir must be a scratch copy.
func Schemas(ctx context.Context, dir string, shown func(path string) string) (map[string]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	names, err := findDatabases(ctx, root, ".")
	if err != nil {
		return nil, err
	}
	schemas := map[string]string{}
	for _, name := range names {
		schema, err := examine(ctx, root, name, readSchema)
		if err != nil {
			return nil, fmt.Errorf("read the schema of %q: %w", shown(name), err)
		}
		if schema != "" {
			schemas[name] = schema
		}
	}
	return schemas, nil
}

// readSchema leaves out the tables that SQLite adds by itself, and those of Litestream, which an owner may drop.
// It includes user_version, by which many apps refuse data that is newer than they are.
func readSchema(ctx context.Context, file string) (schema string, err error) {
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: "mode=rw"}).String())
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	lines, err := column(ctx, db, `
		SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' AND name NOT GLOB '_litestream_*'
		UNION ALL SELECT 'version ' || user_version FROM pragma_user_version WHERE user_version != 0
		ORDER BY 1`)
	return strings.Join(lines, "\n"), err
}
