package store

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

var errNotS3 = errors.New("the answer is not an S3 store's; check the endpoint in the store's URL")

const maxMessage = 300

func codeOf(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// statusOf is zero when there was no answer.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		return answer.HTTPStatusCode()
	}
	return 0
}

func untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// throttled reports whether the store is up, and asks for fewer requests. A 503
// with another code comes from a store, or a proxy's backend, that is down.
func throttled(err error) bool {
	return codeOf(err) == "SlowDown" || statusOf(err) == http.StatusTooManyRequests
}

func denied(err error) bool {
	return codeOf(err) == "AccessDenied" || statusOf(err) == http.StatusForbidden
}

// transient reports whether the same request may succeed in a moment.
func transient(err error) bool {
	switch codeOf(err) {
	case "RequestTimeout", "SlowDown", "InternalError", "ServiceUnavailable", "OperationAborted", "BadDigest", "IncompleteBody":
		return true
	case "":
		// No answer, or one that broke off.
		if statusOf(err) < http.StatusMultipleChoices {
			return !untrusted(err) && !errors.Is(err, errNotS3) && !errors.Is(err, ErrNotFound)
		}
	}
	status := statusOf(err)
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// advice says what the operator can do about err.
func advice(err error) string {
	if errors.Is(err, errNoChainKeys) {
		return errNoChainKeys.Error()
	}
	switch codeOf(err) {
	case "NoSuchBucket":
		return "the bucket does not exist; create it, or correct the store's URL"
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken":
		return "the keys are wrong or expired; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
	case "RequestTimeTooSkewed":
		return "this machine's clock is too far from the store's; set it"
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException":
		return "the bucket is in another region; correct region= in the store's URL"
	}
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	switch status := statusOf(err); {
	case codeOf(err) == "AccessDenied", status == http.StatusForbidden, status == http.StatusUnauthorized:
		return "no permission; the keys need s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject"
	case untrusted(err):
		return "the endpoint's certificate is not trusted; name its authority's PEM file in AWS_CA_BUNDLE"
	case unsent:
		return "the endpoint is unreachable; check the store's URL, the server and the network"
	case throttled(err):
		return "the store keeps asking for fewer requests; check its rate limits"
	case transient(err):
		return "the store is failing or overloaded; check its health"
	}
	return "the store refused the request; check the endpoint and bucket in the store's URL"
}

// explain keeps only the text of the SDK's error, with the keys taken out: the
// error contains the signed request, and a server may quote that.
func (b *bucket) explain(err error) error {
	if errors.Is(err, ErrNotFound) || errors.Is(err, errStalled) || errors.Is(err, errNotS3) {
		return err
	}
	detail := err.Error()
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		detail = answer.ErrorCode() + ": " + answer.ErrorMessage()
	} else if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		detail = unsent.Err.Error()
	}
	return fmt.Errorf("%s (%.*q)", advice(err), maxMessage, b.keys.hide(detail))
}
