package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// refreshAhead is how long before their expiry temporary keys are replaced.
const refreshAhead = 5 * time.Minute

var errNoChainKeys = errors.New("credentials=chain found no keys; check the machine's role, or the AWS_* variables")

func fixedKeys(env config.EnvConfig, profile config.SharedConfig) (aws.CredentialsProvider, error) {
	keys := env.Credentials
	if !keys.HasKeys() {
		keys = profile.Credentials
	}
	// A file of variables with CRLF line ends leaves a carriage return on each value.
	trim := strings.TrimSpace
	keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken = trim(keys.AccessKeyID), trim(keys.SecretAccessKey), trim(keys.SessionToken)
	if !keys.HasKeys() {
		return nil, errors.New("no keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in ~/.aws/credentials " +
			"(for an instance role, web identity or SSO, add credentials=chain to the store's URL)")
	}
	return credentials.StaticCredentialsProvider{Value: keys}, nil
}

// chainKeys returns the SDK's own chain, which caches and refreshes what it finds.
func chainKeys(ctx context.Context, region string) (aws.CredentialsProvider, error) {
	early := config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = refreshAhead })
	loaded, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), early)
	if err != nil {
		return nil, fmt.Errorf("set up credentials=chain: %w", err)
	}
	return loaded.Credentials, nil
}

// keySource remembers the keys that it last gave out, to hide them in errors.
type keySource struct {
	provider aws.CredentialsProvider
	last     atomic.Pointer[aws.Credentials]
}

func (k *keySource) Retrieve(ctx context.Context) (aws.Credentials, error) {
	keys, err := k.provider.Retrieve(ctx)
	if err != nil {
		return keys, fmt.Errorf("%w: %w", errNoChainKeys, err)
	}
	k.last.Store(&keys)
	return keys, nil
}

func (k *keySource) hide(text string) string {
	keys := k.last.Load()
	if keys == nil {
		return text
	}
	for _, secret := range []string{keys.SessionToken, keys.SecretAccessKey, keys.AccessKeyID} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}

// signer leaves Accept-Encoding unsigned, because Google Cloud Storage's front
// end rewrites that header before the signature is checked.
type signer struct{ sdk *v4.Signer }

func newSigner() signer {
	return signer{v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })}
}

func (s signer) SignHTTP(ctx context.Context, keys aws.Credentials, r *http.Request, payloadHash, service, region string,
	at time.Time, options ...func(*v4.SignerOptions),
) error {
	r.Header.Del("Accept-Encoding")
	defer r.Header.Set("Accept-Encoding", "identity")
	return s.sdk.SignHTTP(ctx, keys, r, payloadHash, service, region, at, options...)
}
