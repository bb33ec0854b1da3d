package store

import (
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
)

// location is a parsed store URL: dir is set, or else bucket.
type location struct {
	dir      string
	bucket   string
	prefix   string // empty, or ending in a slash
	endpoint string
	region   string
	// addressing says where a request names the bucket. Empty means in the path with an endpoint, and otherwise in the hostname.
	addressing string
	// credentials is chainCredentials, or empty for fixed keys.
	credentials string
}

const (
	pathAddressing   = "path"
	hostAddressing   = "host"
	chainCredentials = "chain"
)

var (
	bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]$`)
	plainName  = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

	errKeysInURL = errors.New("it must not contain keys (set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead)")
)

// CheckURL checks the syntax of a store's URL, and contacts nothing.
func CheckURL(url string) error {
	_, err := parseURL(url)
	return err
}

// Overlap reports whether one store lies inside the other, or both are one. It judges by their URLs alone.
func Overlap(first, second string) bool {
	path := func(raw string) string {
		at, _ := parseURL(raw)
		if at.dir != "" {
			return strings.TrimSuffix(at.dir, "/") + "/"
		}
		return strings.TrimSuffix(at.endpoint, "/") + " " + at.bucket + "/" + at.prefix
	}
	return strings.HasPrefix(path(first), path(second)) || strings.HasPrefix(path(second), path(first))
}

// DirURL returns the URL of the directory store at path.
func DirURL(path string) string {
	// Without a working directory the path stays relative, and CheckURL refuses it.
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	return (&url.URL{Scheme: "file", Path: path}).String()
}

// parseURL parses a store's URL. No error quotes the URL, since a bad URL may contain a secret.
func parseURL(raw string) (location, error) {
	var at location
	u, err := url.Parse(strings.TrimSpace(text.Decode([]byte(raw))))
	switch {
	case err != nil:
		err = errors.New("it is malformed")
	case u.User != nil:
		err = errKeysInURL
	case strings.Contains(raw, "#"):
		err = errors.New("it has a # (write %23 if that is part of a name)")
	case u.Scheme == "file":
		at, err = parseDirURL(u)
	case u.Scheme == "s3":
		at, err = parseBucketURL(u)
	default:
		err = errors.New("it must start with file:// or s3://")
	}
	if err != nil {
		return location{}, fault.New(fault.Invalid,
			"bad store URL: %w; write file:///abs/dir or s3://bucket/prefix?endpoint=URL&region=NAME", err)
	}
	return at, nil
}

func parseDirURL(u *url.URL) (location, error) {
	switch {
	case u.Host != "" || !filepath.IsAbs(u.Path):
		return location{}, errors.New("a directory needs an absolute path, so three slashes")
	case u.RawQuery != "" || u.ForceQuery:
		return location{}, errors.New("a directory takes no parameters")
	case strings.ContainsRune(u.Path, 0):
		return location{}, errors.New("the path has a NUL byte")
	}
	return location{dir: filepath.Clean(u.Path)}, nil
}

func parseBucketURL(u *url.URL) (location, error) {
	at := location{bucket: u.Host}
	if !bucketName.MatchString(at.bucket) {
		return at, errors.New("a bucket's name has 3 to 63 lower-case letters, digits, dots or hyphens (a server's address goes in endpoint=)")
	}
	if prefix := strings.Trim(u.Path, "/"); prefix != "" {
		for part := range strings.SplitSeq(prefix, "/") {
			if !plainName.MatchString(part) || part == "." || part == ".." {
				return at, errors.New("the prefix must be names of letters, digits, dots, hyphens and underscores, joined by slashes")
			}
		}
		at.prefix = prefix + "/"
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return at, errors.New("its parameters are malformed")
	}
	for name, values := range query {
		if !slices.Contains([]string{"endpoint", "region", "addressing", "credentials"}, name) {
			return at, errors.New("the only parameters are endpoint, region, addressing and credentials (keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)")
		}
		if len(values) != 1 || values[0] == "" {
			return at, errors.New(name + " needs exactly one value")
		}
	}
	at.endpoint, at.region = query.Get("endpoint"), query.Get("region")
	if at.region != "" && !plainName.MatchString(at.region) {
		return at, errors.New("region must be a name such as eu-west-1")
	}
	at.addressing, at.credentials = query.Get("addressing"), query.Get("credentials")
	if !slices.Contains([]string{"", pathAddressing, hostAddressing}, at.addressing) {
		return at, errors.New("addressing must be path or host")
	}
	if at.credentials != "" && at.credentials != chainCredentials {
		return at, errors.New("credentials must be chain, or left out (keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)")
	}
	if at.endpoint != "" {
		return at, checkEndpoint(at.endpoint)
	}
	return at, nil
}

func checkEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	switch {
	case err == nil && u.User != nil:
		return errKeysInURL
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "", strings.ContainsAny(endpoint, "?#"):
		return errors.New("the endpoint must be an address such as https://s3.example.com")
	}
	return nil
}

// DirOf returns the folder of a directory store, and "" for any other URL.
func DirOf(url string) string {
	at, _ := parseURL(url)
	return at.dir
}
