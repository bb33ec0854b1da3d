package mesh

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"

	"torpor/internal/core/fault"
)

const (
	// handshakeTimeout covers connecting, TLS, the hello and the verdict.
	handshakeTimeout = 10 * time.Second
	maxHello         = 1 << 10
	maxVerdict       = 1 << 20
)

// hello is the dialer's first line. Join has none.
type hello struct {
	Address string `json:"address,omitempty"`
}

// verdict is the listener's first line. In TLS 1.3 a client finishes before
// its certificate is checked, so without this a refusal would look like success.
type verdict struct {
	Refusal string     `json:"refusal,omitempty"`
	Code    fault.Code `json:"code,omitempty"`
	// Removed says that the dialer is out of the cluster.
	Removed bool                      `json:"removed,omitempty"`
	Address string                    `json:"address,omitempty"`
	Others  map[string]relayedAddress `json:"others,omitempty"`
}

func (v verdict) err() error {
	switch {
	case v.Removed:
		return errSelfRemoved()
	case v.Refusal != "":
		return fault.New(v.Code, "refused: %s", v.Refusal)
	}
	return nil
}

func writeLine[T hello | verdict](w io.Writer, line T) error {
	return json.NewEncoder(w).Encode(line)
}

// readLine reads a byte at a time, because what follows the line belongs to
// the protocol. TLS buffers the record, so this costs no system calls.
func readLine[T hello | verdict](r io.Reader, limit int) (line T, err error) {
	var text []byte
	for b := make([]byte, 1); len(text) < limit; text = append(text, b[0]) {
		if _, err := io.ReadFull(r, b); err != nil {
			return line, err
		}
		if b[0] == '\n' {
			err = json.Unmarshal(text, &line)
			return line, err
		}
	}
	return line, fmt.Errorf("the first line is longer than %d bytes", limit)
}

// handshakeUntil runs a handshake, and closes the socket if ctx ends first.
func handshakeUntil(ctx context.Context, socket net.Conn, handshake func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err := handshake()
	if !stop() {
		return fault.New(fault.Unavailable, "the handshake did not finish: %w", ctx.Err())
	}
	return err
}
