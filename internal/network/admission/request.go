package admission

import (
	"errors"
	"time"
)

var (
	// ErrUnknownHost is answered with 404.
	ErrUnknownHost = errors.New("no such host")
	// ErrQuiet is answered with 200: the request is for a quiet path of a sleeping host.
	ErrQuiet = errors.New("quiet path on a sleeping host")
)

// Request is what admission knows of a request.
type Request struct {
	Host    string // in canonical form
	Path    string // decoded, without the query
	Arrived time.Time
}
