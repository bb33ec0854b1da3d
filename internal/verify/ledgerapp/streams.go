package main

import (
	"fmt"
	"io"
	"net/http"

	"github.com/coder/websocket"
)

// publish hands the body to the event stream, and itself writes nothing.
func (a *app) publish(_ http.ResponseWriter, r *http.Request) error {
	value, err := io.ReadAll(r.Body)
	a.events <- string(value)
	return err
}

// streamEvents adds a row for each published value, then sends it as an event.
func (a *app) streamEvents(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		if err := http.NewResponseController(w).Flush(); err != nil {
			return err
		}
		select {
		case value := <-a.events:
			if _, err := a.insert(mainDatabase, value); err != nil {
				return err
			}
			if _, err := fmt.Fprintf(w, "data: %s\n\n", value); err != nil {
				return err
			}
		case <-r.Context().Done():
			return nil
		}
	}
}

// socket adds a row for each message, then sends the message back.
func (a *app) socket(w http.ResponseWriter, r *http.Request) error {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	for err == nil {
		var value []byte
		_, value, err = conn.Read(r.Context())
		if err == nil {
			_, err = a.insert(mainDatabase, string(value))
		}
		if err == nil {
			err = conn.Write(r.Context(), websocket.MessageText, value)
		}
	}
	return nil // the connection is hijacked, so closing it is the only answer
}
