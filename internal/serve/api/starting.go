package api

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
)

// Starting returns the handler for a node that has no Backend yet. The handler
// answers 200 at /healthz, and every other path with the error that why returns.
func Starting(why func() error) http.Handler {
	s := &server{opts: Options{Log: slog.New(slog.DiscardHandler)}}
	alive := map[string]endpoint{http.MethodGet: healthRoute()}
	return commonHandler(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" {
			s.dispatch(w, r, alive)
			return
		}
		s.fail(w, r, notReady(cmp.Or(why(), errors.New("it is starting"))))
	})
}
