package sample

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"time"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

const notesShown = 50

type note struct {
	Text string
	At   time.Time
}

type book struct{ db *sql.DB }

func openBook(path string) (*book, error) {
	dsn := "file:" + (&url.URL{Path: path}).EscapedPath() + "?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)"
	db, err := sql.Open("sqlite", dsn)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.SetMaxOpenConns(1)
	_, err = db.Exec(`CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text TEXT NOT NULL, at INTEGER NOT NULL)`)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return &book{db: db}, nil
}

func (b *book) close() error { return b.db.Close() }

func (b *book) add(ctx context.Context, n note) error {
	_, err := b.db.ExecContext(ctx, `INSERT INTO notes (text, at) VALUES (?, ?)`, n.Text, n.At.Unix())
	return err
}

func (b *book) newest(ctx context.Context) ([]note, error) {
	rows, err := b.db.QueryContext(ctx, `SELECT text, at FROM notes ORDER BY id DESC LIMIT ?`, notesShown)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var notes []note
	for rows.Next() {
		var text string
		var at int64
		if err := rows.Scan(&text, &at); err != nil {
			return nil, err
		}
		notes = append(notes, note{Text: text, At: time.Unix(at, 0)})
	}
	return notes, rows.Err()
}
