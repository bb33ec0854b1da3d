package api

import (
	"context"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Certificates is the part of a Backend that deals with the certificates that edges order.
type Certificates interface {
	CertificateFailures(ctx context.Context) (wire.CertificateFailures, error)
	// RetryCertificates returns the names whose pause it ended, each with the wait that the authority still asks for.
	RetryCertificates(ctx context.Context, req wire.RetryCertificates) (wire.CertificateFailures, error)
}

func certificateRoutes(b Certificates) []endpoint {
	return []endpoint{
		call("GET /v1/certificates/failures", "listCertificateFailures", "List the names whose certificates could not be ordered",
			func(ctx context.Context, _ none) (wire.CertificateFailures, error) { return b.CertificateFailures(ctx) }).
			needs(access.Survey, onControl),
		call("POST /v1/certificates/retry", "retryCertificates", "End the pause after failed orders of certificates",
			func(ctx context.Context, in posted[wire.RetryCertificates]) (wire.CertificateFailures, error) {
				return b.RetryCertificates(ctx, in.Request)
			}).waits(wire.DefaultTimeout).needs(access.Operate, onControl),
	}
}
