package daemon

import (
	"context"
	"net/http"
	"net/http/pprof"
)

// serveProfiles leaves out the command line, which may contain a join token.
func (n *node) serveProfiles(context.Context) error {
	if n.opts.pprof == "" {
		return nil
	}
	listener, err := n.listen("pprof", n.opts.pprof)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	n.serveCalls(listener, mux)
	return nil
}
