package client

import (
	"context"
	"time"

	"torpor/internal/serve/wire"
)

// CertificateFailures lists the names whose certificates could not be ordered.
func (c *Client) CertificateFailures(ctx context.Context) (wire.CertificateFailures, error) {
	return get[wire.CertificateFailures](ctx, c, "/v1/certificates/failures", nil)
}

// RetryCertificates ends the pause after failed orders.
func (c *Client) RetryCertificates(ctx context.Context, req wire.RetryCertificates, timeout time.Duration) (wire.CertificateFailures, error) {
	return change[wire.CertificateFailures](ctx, c, post("/v1/certificates/retry"), req, Wait{Timeout: timeout})
}
