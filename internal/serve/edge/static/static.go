// Package static serves the files of builds. A build never changes, so what is
// cached about one of its files is never out of date.
package static

import (
	"bytes"
	"context"
	"net/http"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"

	"torpor/internal/network/admission"
	"torpor/internal/serve/edge/accept"
)

// cacheBytes bounds the memory that one Server keeps.
const cacheBytes = 32 << 20

// Server finds, caches and sends files.
type Server struct {
	cache *cache
	// loading bounds the cores and the memory that reading and compressing take.
	loading *semaphore.Weighted
}

// NewServer returns a server with an empty cache.
func NewServer() *Server {
	return &Server{cache: newCache(cacheBytes), loading: semaphore.NewWeighted(int64(min(runtime.GOMAXPROCS(0), 4)))}
}

// Serve answers a GET or HEAD request. If it returns an error, it has written nothing; ErrNoFile is the usual one.
// It waits for a build that is not yet on this node until the deadline.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, wanted *admission.StaticFile, deadline time.Time) error {
	k := key{build: wanted.Build, folder: wanted.Folder, name: wanted.Name}
	f, cached := s.cache.get(k)
	if !cached {
		var err error
		f, err = s.load(r.Context(), k, wanted.Builds, deadline)
		if err != nil {
			return err
		}
	}
	err := f.choose(r).send(w, r)
	if err != nil {
		// The build has left this node's disk, and the next request fetches it.
		s.cache.remove(k)
	}
	return err
}

func (s *Server) load(ctx context.Context, k key, builds admission.Builds, deadline time.Time) (*file, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	in, err := findFolder(ctx, builds, k)
	if err != nil {
		return nil, err
	}
	source, err := in.find(k.name)
	if err != nil {
		return nil, err
	}
	if err := s.loading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.loading.Release(1)
	if f, cached := s.cache.get(k); cached {
		return f, nil
	}
	f, err := readFile(k, in, source)
	if err == nil {
		s.cache.put(k, f)
	}
	return f, err
}

// choose returns the best form that the client takes. A range is always of the plain form, as players and download managers expect.
func (f *file) choose(r *http.Request) *form {
	if r.Header["Range"] != nil {
		return f.plain
	}
	for _, compressed := range f.compressed {
		if accept.Names(r.Header["Accept-Encoding"], compressed.coding) {
			return compressed
		}
	}
	return f.plain
}

func (f *form) send(w http.ResponseWriter, r *http.Request) error {
	if f.content == nil {
		opened, err := f.source.open()
		if err != nil {
			return err
		}
		defer func() { _ = opened.Close() }()
		f.setHeader(w.Header())
		http.ServeContent(w, r, "", time.Time{}, opened)
		return nil
	}
	f.setHeader(w.Header())
	if r.Header["Range"] != nil || r.Header["If-None-Match"] != nil || r.Header["If-Match"] != nil {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.content))
		return nil
	}
	// ServeContent would copy the content through a buffer, in more writes.
	w.WriteHeader(http.StatusOK)
	_, _ = w.Write(f.content) // fails only if the client has gone
	return nil
}

func (f *form) setHeader(h http.Header) {
	for _, field := range f.header {
		h[field.name] = field.value
	}
}
