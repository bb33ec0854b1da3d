package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

// ErrNoAnswer is in the chain of every error that is not the node's own answer.
// A change that failed this way may or may not have been made.
var ErrNoAnswer = errors.New("no answer from the node")

var errNotTheAPI = errors.New("something else answered")

func refusal(e wire.Error) error { return fault.New(fault.Code(e.Code), "%s", e.Message) }

func (c *Client) noAnswerError(err error) error {
	err = fmt.Errorf("%w at %s: %w", ErrNoAnswer, c.base, err)
	if isDial(err) {
		return fault.New(fault.Unavailable, "%w\nstart a node with \"torpor serve\", or set TORPOR_API to the URL of a running one", err)
	}
	if advice := tlsAdvice(err); advice != "" {
		return fault.New(fault.Unavailable, "%w\n%s", err, advice)
	}
	code := fault.Unavailable
	if errors.Is(err, context.DeadlineExceeded) {
		code = fault.Timeout
	}
	return fault.New(code, "%w\ncheck that the node is running; a change may have been made all the same", err)
}

// tlsAdvice is empty unless err is from a handshake, before which nothing is sent.
func tlsAdvice(err error) string {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "if the node's certificate is from a private authority, give that one's certificate with --ca-cert or TORPOR_CA_CERT"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "call the node by a name in its --api-tls-cert, which must not have expired"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the port does not speak TLS; call it with http://, or give the node --api-tls-cert"
	}
	return ""
}

func (c *Client) notAPIError(resp *http.Response) error {
	advice := "TORPOR_API must name a node's --api port, not its --listen port"
	if resp.StatusCode == http.StatusBadRequest && resp.TLS == nil {
		advice += ", and start with https:// if the node has --api-tls-cert"
	}
	return fault.New(fault.Unavailable, "%w at %s: %w with status %d\n%s", ErrNoAnswer, c.base, errNotTheAPI, resp.StatusCode, advice)
}

func isDial(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
