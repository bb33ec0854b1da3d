package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"torpor/internal/serve/wire"
)

// Logs calls emit for each line of a host's log, until the log or ctx ends.
func (c *Client) Logs(ctx context.Context, name string, q wire.LogQuery, emit func(wire.LogLine) error) error {
	return c.readLog(ctx, hostPath(name), q, func(line wire.AppLogLine) error {
		return emit(wire.LogLine{Time: line.Time, Source: line.Source, Text: line.Text})
	})
}

// AppLogs is Logs for all hosts of an app.
func (c *Client) AppLogs(ctx context.Context, app string, q wire.LogQuery, emit func(wire.AppLogLine) error) error {
	return c.readLog(ctx, appPath(app), q, emit)
}

// readLog reads the log of what is at path. A host's lines have some of the fields of an app's.
func (c *Client) readLog(ctx context.Context, path string, q wire.LogQuery, emit func(wire.AppLogLine) error) error {
	query := url.Values{"tail": {strconv.Itoa(q.Tail)}}
	setFlag(query, "follow", q.Follow)
	resp, err := c.send(ctx, request{method: http.MethodGet, path: path + "/logs", query: query})
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.Header.Get("Content-Type") != mediaLines {
		return c.notAPIError(resp)
	}
	for decoder := json.NewDecoder(resp.Body); ; {
		var line struct {
			wire.AppLogLine
			Error *wire.Error `json:"error"`
		}
		switch err := decoder.Decode(&line); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return c.noAnswerError(err)
		case line.Error != nil:
			return refusal(*line.Error)
		}
		if err := emit(line.AppLogLine); err != nil {
			return err
		}
	}
}
