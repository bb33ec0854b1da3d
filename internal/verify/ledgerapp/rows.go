package main

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

func (a *app) insert(name, value string) (id int64, err error) {
	err = a.use(name, func(db *database) error {
		result, err := db.Exec(`INSERT INTO rows (value) VALUES (?)`, value)
		if err == nil {
			id, err = result.LastInsertId()
		}
		return err
	})
	return id, err
}

// addRow stores the body and answers the new row's id.
func (a *app) addRow(w http.ResponseWriter, r *http.Request) error {
	value, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	id, err := a.insert(param(r, "db"), string(value))
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(w, id)
	return err
}

// listRows answers the values, oldest first, one a line.
func (a *app) listRows(w http.ResponseWriter, r *http.Request) error {
	return a.answer(w, param(r, "db"), `SELECT value FROM rows ORDER BY id`)
}

// query runs the body as SQL.
func (a *app) query(w http.ResponseWriter, r *http.Request) error {
	statement, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return a.answer(w, param(r, "db"), string(statement))
}

// answer writes a line for each row of the result, with "|" between columns.
// It writes nothing until the statement has ended, and so committed.
func (a *app) answer(w io.Writer, name, statement string) error {
	var text strings.Builder
	err := a.use(name, func(db *database) error {
		rows, err := db.Query(statement)
		if err != nil {
			return err
		}
		return errors.Join(printRows(&text, rows), rows.Close())
	})
	if err == nil {
		_, err = io.WriteString(w, text.String())
	}
	return err
}

func printRows(text *strings.Builder, rows *sql.Rows) error {
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	targets := make([]any, len(columns))
	for i := range columns {
		targets[i] = &columns[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		text.WriteString(strings.Join(columns, "|") + "\n")
	}
	return rows.Err()
}

// fill adds "?mb=" MiB of random bytes to the table filler, a commit for each.
func (a *app) fill(_ http.ResponseWriter, r *http.Request) error {
	megabytes, err := strconv.Atoi(param(r, "mb"))
	if err != nil {
		return err
	}
	return a.use(param(r, "db"), func(db *database) error {
		_, err := db.Exec(`CREATE TABLE IF NOT EXISTS filler (bytes BLOB NOT NULL)`)
		noise := make([]byte, 1<<20)
		for i := 0; i < megabytes && err == nil; i++ {
			_, _ = rand.Read(noise) // it never fails
			_, err = db.Exec(`INSERT INTO filler VALUES (?)`, noise)
		}
		return err
	})
}

// bump reads, then writes, in one deferred transaction, and answers the new
// id. SQLite fails such a transaction at once if another writer comes between.
func (a *app) bump(w http.ResponseWriter, r *http.Request) error {
	var id int64
	err := a.use(param(r, "db"), func(db *database) error {
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		err = tx.QueryRow(`SELECT coalesce(max(id), 0) + 1 FROM rows`).Scan(&id)
		if err == nil {
			_, err = tx.Exec(`INSERT INTO rows VALUES (?, ?)`, id, rand.Text())
		}
		if err != nil {
			return errors.Join(err, tx.Rollback())
		}
		return tx.Commit()
	})
	if err == nil {
		_, err = fmt.Fprint(w, id)
	}
	return err
}

// startWriter commits a row every "?every=", until the app ends.
func (a *app) startWriter(_ http.ResponseWriter, r *http.Request) error {
	every, err := time.ParseDuration(param(r, "every"))
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(every) {
			_, err := a.insert(mainDatabase, "background")
			check(err)
		}
	}()
	return nil
}

func (a *app) checkTables() error {
	var unknown strings.Builder
	err := a.answer(&unknown, mainDatabase, `SELECT name FROM sqlite_schema WHERE name NOT IN ('rows', 'filler')`)
	if err == nil && unknown.Len() > 0 {
		err = fmt.Errorf("unknown tables: %s", &unknown)
	}
	return err
}
