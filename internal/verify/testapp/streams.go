package main

import (
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/coder/websocket"
)

// streamEvents sends what publish is given, under the content type in "?type=".
func (a *app) streamEvents(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Content-Type", r.URL.Query().Get("type"))
	for {
		if err := http.NewResponseController(w).Flush(); err != nil {
			return err
		}
		select {
		case event := <-a.events:
			if _, err := fmt.Fprintf(w, "data: %s\n\n", event); err != nil {
				return err
			}
		case <-r.Context().Done():
			note("stream-closed")
			return nil
		}
	}
}

func (a *app) publish(_ http.ResponseWriter, r *http.Request) error {
	event, err := io.ReadAll(r.Body)
	a.events <- string(event)
	return err
}

func echoSocket(w http.ResponseWriter, r *http.Request) error {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, message) != nil {
			return nil // the peer has gone
		}
	}
}

// echoBody returns each piece of the body as it arrives, then its size in a trailer.
func echoBody(w http.ResponseWriter, r *http.Request) error {
	control := http.NewResponseController(w)
	if err := control.EnableFullDuplex(); err != nil {
		return err
	}
	w.Header().Set("Trailer", "Echoed-Bytes")
	size, err := io.Copy(flushing{w, control}, r.Body)
	w.Header().Set("Echoed-Bytes", strconv.FormatInt(size, 10))
	return err
}

type flushing struct {
	to      io.Writer
	control *http.ResponseController
}

func (f flushing) Write(b []byte) (int, error) {
	n, err := f.to.Write(b)
	if err != nil {
		return n, err
	}
	return n, f.control.Flush()
}
