package datafolder

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"slices"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const maxFindings = 3

// checkIntegrity returns what is wrong with a database, or "" if nothing is.
func checkIntegrity(ctx context.Context, file string) (finding string, err error) {
	// A row that breaks a CHECK is not damage, and the CHECK may call the app's own functions.
	address := url.URL{Scheme: "file", Path: file, RawQuery: "mode=rw&_pragma=ignore_check_constraints(1)"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	findings, err := runCheck(ctx, db, "PRAGMA integrity_check")
	if codeOf(err) == sqlite3.SQLITE_ERROR {
		findings, err = checkInParts(ctx, db)
	}
	if code := codeOf(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
		findings, err = append(findings, err.Error()), nil
	}
	return strings.Join(findings[:min(len(findings), maxFindings)], "; "), err
}

// checkInParts is for a schema that needs a collation, function or tokenizer
// that only the app has. The tables that need none get the full check, and the
// pages of all tables and indexes are walked, which needs no schema.
func checkInParts(ctx context.Context, db *sql.DB) ([]string, error) {
	tables, err := column(ctx, db, "SELECT name FROM sqlite_schema WHERE type = 'table'")
	if codeOf(err) == sqlite3.SQLITE_ERROR {
		// No extension is needed to read the schema, so the header itself is wrong.
		return []string{err.Error()}, nil
	} else if err != nil {
		return nil, err
	}
	for _, table := range tables {
		findings, err := runCheck(ctx, db, "PRAGMA integrity_check('"+strings.ReplaceAll(table, "'", "''")+"')")
		if len(findings) > 0 || err != nil && codeOf(err) != sqlite3.SQLITE_ERROR {
			return findings, err
		}
	}
	return column(ctx, db, "SELECT format('page %d of %s is malformed', pageno, name) FROM dbstat WHERE pagetype = 'corrupted' LIMIT 10")
}

// runCheck returns the findings of an integrity check. It leaves out a full-text
// index that cannot be validated without the app's extensions, which may be intact.
func runCheck(ctx context.Context, db *sql.DB, pragma string) ([]string, error) {
	lines, err := column(ctx, db, pragma)
	for i, line := range lines {
		line = strings.TrimPrefix(line, "*** in database main ***\n")
		lines[i], _, _ = strings.Cut(line, "\n")
	}
	return slices.DeleteFunc(lines, func(line string) bool {
		return line == "ok" || strings.HasPrefix(line, "unable to validate")
	}), err
}

func column(ctx context.Context, db *sql.DB, query string) (values []string, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // rows.Err has the same error
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return values, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

// codeOf returns SQLite's primary result code, or zero for any other error.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}
