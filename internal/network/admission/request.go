package admission

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"
)

var (
	// ErrUnknownHost is answered with 404.
	ErrUnknownHost = errors.New("no such host")
	// ErrQuiet is answered with 200: the request is for a quiet path of a sleeping host.
	ErrQuiet = errors.New("quiet path on a sleeping host")
	// ErrDenied is answered with 404: the app's configuration denies the path.
	ErrDenied = errors.New("denied path")
)

// Request is what admission knows of a request.
type Request struct {
	Host    string // in canonical form
	Path    string // decoded, without the query
	Arrived time.Time
	// Method is empty unless the request itself is at hand.
	Method string
	// NoFile is set once the edge has found no static file for the request.
	NoFile bool
	// NoWake asks only whether the host's node takes its requests. If so, the answer is ErrQuiet.
	NoWake bool
	// Cause is the Summary of a request that waits on another node.
	Cause string
}

// Summary names the request in a log: one short line of ASCII, without the query.
func (r Request) Summary() string {
	if r.Method == "" {
		return r.Cause
	}
	const maxPath = 200
	path := (&url.URL{Path: r.Path[:min(len(r.Path), maxPath+1)]}).EscapedPath()
	if len(path) > maxPath {
		path = path[:maxPath] + "..."
	}
	return fmt.Sprintf("%.20s %s", r.Method, path)
}

// StaticFile is returned in place of a ticket if a file of the build may answer the request.
type StaticFile struct {
	// Build is a content id, Folder is as in config.Static, and Name is a clean path below Folder.
	Build, Folder, Name string
	Builds              Builds
}

func (f *StaticFile) Error() string { return "the request is for a static file" }

// Builds finds builds on this node's disk.
type Builds interface {
	// Root returns the folder of a build, or of its image, and fetches the build if it must.
	Root(ctx context.Context, build string, image bool) (string, error)
}
