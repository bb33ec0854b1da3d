package api

import (
	"encoding/json"
	"net/http"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// HeaderRefusal is the body of the answer to a call whose header is over a limit, and so reaches no handler.
func HeaderRefusal(status int, text string) (contentType, body string) {
	code := fault.TooLarge
	if status == http.StatusRequestTimeout {
		code = fault.Timeout
	}
	encoded, _ := json.Marshal(wire.ErrorBody{Error: wire.Error{Code: string(code), Message: text}}) // two strings always encode
	return mediaJSON, string(encoded) + "\n"
}
