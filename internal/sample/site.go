package sample

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
	"unicode/utf8"
)

const maxNote = 500 // characters

//go:embed page.html
var pageSource string

type site struct {
	book    *book
	host    string
	started time.Time
}

type view struct {
	Host    string
	PID     int
	Started time.Time
	Age     time.Duration
	Fresh   bool
	MaxNote int
	Notes   []note
}

func (s *site) routes() http.Handler {
	// Parsed here, so that the other commands of the binary do not pay for it.
	page := template.Must(template.New("page").Parse(pageSource))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { s.show(w, r, page) })
	mux.HandleFunc("POST /notes", s.sign)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	return http.NewCrossOriginProtection().Handler(mux)
}

func (s *site) show(w http.ResponseWriter, r *http.Request, page *template.Template) {
	notes, err := s.book.newest(r.Context())
	if err != nil {
		fail(w, "read the notes", err)
		return
	}
	age := time.Since(s.started)
	v := view{Host: s.host, PID: os.Getpid(), Started: s.started, Fresh: age < time.Second, MaxNote: maxNote, Notes: notes}
	v.Age = age.Round(time.Second)
	if v.Fresh {
		v.Age = age.Round(time.Millisecond)
	}
	var body bytes.Buffer
	if err := page.Execute(&body, v); err != nil {
		fail(w, "render the page", err)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'")
	_, _ = body.WriteTo(w)
}

func (s *site) sign(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
	text := strings.TrimSpace(r.PostFormValue("text"))
	if text == "" || utf8.RuneCountInString(text) > maxNote {
		http.Error(w, fmt.Sprintf("a note needs a text field of 1 to %d characters", maxNote), http.StatusBadRequest)
		return
	}
	if err := s.book.add(r.Context(), note{Text: text, At: time.Now()}); err != nil {
		fail(w, "save the note", err)
		return
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func fail(w http.ResponseWriter, what string, err error) {
	log.Printf("%s: %v", what, err)
	http.Error(w, "could not "+what, http.StatusInternalServerError)
}
