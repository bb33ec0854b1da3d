package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"torpor/internal/core/text"
)

const idleConnections = 256

// openBucket builds the client by hand. The SDK's default chain would go on to
// ask metadata addresses, SSO and STS, which only credentials=chain allows.
func openBucket(ctx context.Context, at location) (*bucket, error) {
	env, err := config.NewEnvConfig()
	if err != nil {
		return nil, fmt.Errorf("read the AWS_* variables: %w", err)
	}
	profile, err := loadProfile(ctx, env)
	if err != nil {
		return nil, err
	}
	trim := strings.TrimSpace
	endpoint := trim(cmp.Or(at.endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), env.BaseEndpoint, profile.BaseEndpoint))
	options := s3.Options{
		Region:       trim(cmp.Or(at.region, env.Region, profile.Region)),
		HTTPSignerV4: newSigner(),
		Retryer:      aws.NopRetryer{},
		// Many S3 clones refuse the newer checksums, so writes carry Content-MD5.
		RequestChecksumCalculation:   aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation:   aws.ResponseChecksumValidationWhenRequired,
		ContinueHeaderThresholdBytes: -1,
	}
	if endpoint != "" {
		if err := checkEndpoint(endpoint); err != nil {
			return nil, fmt.Errorf("bad endpoint in the AWS settings: %w", err)
		}
		options.BaseEndpoint, options.UsePathStyle = &endpoint, true
		options.Region = cmp.Or(options.Region, "us-east-1")
	}
	if at.addressing != "" {
		options.UsePathStyle = at.addressing == pathAddressing
	}
	if options.Region == "" {
		return nil, errors.New("no region: add ?region=NAME to the store's URL, or ?endpoint=URL if it is not at AWS")
	}
	keys := &keySource{}
	if at.credentials == chainCredentials {
		keys.provider, err = chainKeys(ctx, options.Region)
	} else {
		keys.provider, err = fixedKeys(env, profile)
	}
	if err != nil {
		return nil, err
	}
	options.Credentials = keys
	transport, err := newTransport(trim(cmp.Or(env.CustomCABundle, profile.CustomCABundle)))
	if err != nil {
		return nil, err
	}
	options.HTTPClient = &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &bucket{
		client: s3.New(options), transport: transport, name: at.bucket, prefix: at.prefix,
		keys: keys, throttle: throttleTimeout,
		stall: stallTimeout,
	}, nil
}

func loadProfile(ctx context.Context, env config.EnvConfig) (config.SharedConfig, error) {
	name := cmp.Or(env.SharedConfigProfile, config.DefaultSharedConfigProfile)
	profile, err := config.LoadSharedConfigProfile(ctx, name, func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles = []string{cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename())}
		o.CredentialsFiles = []string{cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename())}
	})
	_, missing := errors.AsType[config.SharedConfigProfileNotExistError](err)
	if err == nil || env.SharedConfigProfile == "" && (missing || env.Credentials.HasKeys()) {
		return profile, nil
	}
	return profile, fmt.Errorf("read the AWS profile %q: %w; correct AWS_PROFILE or the files in ~/.aws", name, err)
}

// newTransport speaks HTTP/1.1 only, so that one stalled connection delays only one call.
func newTransport(bundle string) (*http.Transport, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if bundle != "" {
		pem, err := os.ReadFile(bundle)
		if err != nil {
			return nil, fmt.Errorf("read AWS_CA_BUNDLE: %w", err)
		}
		tlsConfig.RootCAs = x509.NewCertPool()
		if !tlsConfig.RootCAs.AppendCertsFromPEM([]byte(text.Decode(pem))) {
			return nil, fmt.Errorf("AWS_CA_BUNDLE names %s, which has no PEM certificate", bundle)
		}
	}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: stallTimeout,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     90 * time.Second,
		DisableCompression:  true,
	}, nil
}
