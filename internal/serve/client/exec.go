package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"torpor/internal/serve/wire"
)

var errConnectionClosed = errors.New("the connection was closed")

// Exec runs a command with a host's data, user and environment, for at most
// timeout unless that is zero. The end of ctx kills the command. Exec does not
// wait for stdin to end, and may leave a read of it pending.
func (c *Client) Exec(ctx context.Context, name string, command wire.Exec, stdin io.Reader, stdout, stderr io.Writer, timeout time.Duration) (wire.Exit, error) {
	return c.exec(ctx, name, command, stdin, timeout, func(answer io.Reader) (wire.Exit, error) {
		return c.readFrames(answer, stdout, stderr, func() error { return nil })
	})
}

func (c *Client) exec(ctx context.Context, name string, command wire.Exec, stdin io.Reader, timeout time.Duration, read func(io.Reader) (wire.Exit, error)) (wire.Exit, error) {
	head, err := json.Marshal(command)
	if err != nil {
		return wire.Exit{}, err
	}
	body, feed := io.Pipe()
	defer feed.CloseWithError(errConnectionClosed)
	go func() {
		_, err := io.Copy(feed, io.MultiReader(bytes.NewReader(append(head, '\n')), stdin))
		if err != nil {
			err = fmt.Errorf("read the command's input: %w", err)
		}
		feed.CloseWithError(err)
	}()
	req := longVerb(name, "exec")
	req.body, req.header = body, http.Header{"Content-Type": {"application/octet-stream"}}
	ctx, cancel := req.wait(ctx, Wait{Timeout: timeout})
	defer cancel()
	// net/http reports a lost connection only after its read of the body has returned.
	resp, err := c.singleUse(func() { feed.CloseWithError(errConnectionClosed) }).send(ctx, req)
	if err != nil {
		return wire.Exit{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.Header.Get("Content-Type") != mediaLines {
		return wire.Exit{}, c.notAPIError(resp)
	}
	return read(resp.Body)
}

func (c *Client) readFrames(answer io.Reader, stdout, stderr io.Writer, started func() error) (wire.Exit, error) {
	for decoder := json.NewDecoder(answer); ; {
		var frame struct {
			wire.ExecFrame
			Error *wire.Error `json:"error"`
		}
		err := decoder.Decode(&frame)
		switch {
		case err != nil:
			return wire.Exit{}, c.noAnswerError(err)
		case frame.Error != nil:
			return wire.Exit{}, refusal(*frame.Error)
		case frame.Exit != nil:
			return *frame.Exit, nil
		case frame.Started:
			err = started()
		case len(frame.Stdout) > 0:
			_, err = stdout.Write(frame.Stdout)
		case len(frame.Stderr) > 0:
			_, err = stderr.Write(frame.Stderr)
		}
		if err != nil {
			return wire.Exit{}, fmt.Errorf("write the command's output: %w", err)
		}
	}
}

// singleUse returns a client for one call, which calls closed when its connection is closed.
func (c *Client) singleUse(closed func()) *Client {
	transport := c.transport.Clone()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := c.transport.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, closed}, nil
	}
	return &Client{base: c.base, token: c.token, transport: transport}
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (w watchedConn) Close() error {
	defer w.closed()
	return w.Conn.Close()
}
