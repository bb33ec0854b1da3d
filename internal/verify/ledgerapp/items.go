package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// moveItem puts "?item=" in the place "?to=", and only then takes it out of
// "?from=". So at every instant the item is somewhere. A place is a database if
// its name ends in .db, and otherwise a folder with a file for each item.
func (a *app) moveItem(_ http.ResponseWriter, r *http.Request) error {
	item, from, to := param(r, "item"), param(r, "from"), param(r, "to")
	if err := a.putItem(to, item); err != nil || from == "" {
		return err
	}
	if !isDatabase(from) {
		return os.RemoveAll(filepath.Join(from, item))
	}
	return a.use(from, func(db *database) error {
		_, err := db.Exec(`DELETE FROM rows WHERE value = ?`, item)
		return err
	})
}

func isDatabase(place string) bool { return strings.HasSuffix(place, ".db") }

func (a *app) putItem(place, item string) error {
	if isDatabase(place) {
		_, err := a.insert(place, item)
		return err
	}
	if err := os.MkdirAll(place, 0o755); err != nil {
		return err
	}
	// Truncating could empty the only copy, so a file is replaced whole.
	draft := filepath.Join(place, item+".draft")
	if err := os.WriteFile(draft, []byte(item), 0o644); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(place, item))
}

// listItems answers the items in "?in=", one a line. A file counts only with
// the right content.
func (a *app) listItems(w http.ResponseWriter, r *http.Request) error {
	place := param(r, "in")
	if isDatabase(place) {
		return a.answer(w, place, `SELECT value FROM rows`)
	}
	entries, err := os.ReadDir(place)
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	var items strings.Builder
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(place, entry.Name()))
		if err != nil {
			return err
		}
		if string(content) == entry.Name() {
			items.WriteString(entry.Name() + "\n")
		}
	}
	_, err = fmt.Fprint(w, items.String())
	return err
}
