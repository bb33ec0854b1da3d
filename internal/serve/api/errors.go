package api

import (
	"context"
	"errors"
	"net/http"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

var statusOf = map[fault.Code]int{
	fault.Invalid:           http.StatusBadRequest,
	fault.InvalidConfig:     http.StatusBadRequest,
	fault.InvalidBuild:      http.StatusBadRequest,
	fault.Unauthorized:      http.StatusUnauthorized,
	fault.Forbidden:         http.StatusForbidden,
	fault.NotFound:          http.StatusNotFound,
	fault.MethodNotAllowed:  http.StatusMethodNotAllowed,
	fault.Taken:             http.StatusConflict,
	fault.Conflict:          http.StatusConflict,
	fault.Stale:             http.StatusConflict,
	fault.Fenced:            http.StatusConflict,
	fault.Stopped:           http.StatusConflict,
	fault.FenceHeld:         http.StatusConflict,
	fault.FenceGeneration:   http.StatusConflict,
	fault.TooLarge:          http.StatusRequestEntityTooLarge,
	fault.Internal:          http.StatusInternalServerError,
	fault.DataDamaged:       http.StatusInternalServerError,
	fault.WakeFailed:        http.StatusBadGateway,
	fault.DeployFailed:      http.StatusBadGateway,
	fault.MoveFailed:        http.StatusBadGateway,
	fault.Unavailable:       http.StatusServiceUnavailable,
	fault.NoQuorum:          http.StatusServiceUnavailable,
	fault.FenceNotInstalled: http.StatusServiceUnavailable,
	fault.StopUnproven:      http.StatusServiceUnavailable,
	fault.StoreUnavailable:  http.StatusServiceUnavailable,
	fault.NotSaved:          http.StatusServiceUnavailable,
	fault.Timeout:           http.StatusGatewayTimeout,
}

// classify returns the code and message that a caller gets for err.
func classify(err error) (fault.Code, string) {
	code := fault.CodeOf(err)
	switch {
	case code != fault.Internal:
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Timeout, "timed out before the result was known; work that was committed continues"
	case errors.Is(err, context.Canceled):
		return fault.Unavailable, "the call was cancelled, perhaps because the node is shutting down"
	}
	return code, err.Error()
}

// explain turns err into an answer, and logs it if it is the node's own fault.
func (s *server) explain(r *http.Request, err error) (int, wire.ErrorBody) {
	code, message := classify(err)
	if code == fault.Internal {
		s.opts.Log.Error("API call failed", "method", r.Method, "path", r.URL.EscapedPath(), "error", message)
	}
	status, ok := statusOf[code]
	if !ok {
		status = http.StatusInternalServerError
	}
	return status, wire.ErrorBody{Error: wire.Error{Code: string(code), Message: grantOf(r.Context()).Redact(message)}}
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, body := s.explain(r, err)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="torpor"`)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	_ = writeJSON(w, status, body) // two strings always encode
}
