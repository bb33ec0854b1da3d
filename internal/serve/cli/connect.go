package cli

import (
	"cmp"
	"crypto/x509"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
	"torpor/internal/network/pemfile"
	"torpor/internal/serve/client"
)

const defaultAPI = "http://127.0.0.1:7070"

// DefaultDataDir is where a node keeps its data when --data is not given.
func DefaultDataDir() string { return defaultDataDir(os.Geteuid(), os.Getenv) }

func defaultDataDir(uid int, getenv func(string) string) string {
	if uid == 0 {
		return "/var/lib/torpor"
	}
	// The XDG specification says to ignore a relative path.
	if state := getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "torpor")
	}
	return filepath.Join(getenv("HOME"), ".local", "state", "torpor")
}

func (c *console) connect() (*client.Client, error) {
	api, err := c.address()
	if err != nil {
		return nil, err
	}
	token, err := c.token(api)
	if err != nil {
		return nil, err
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fault.New(fault.Unauthorized, "the token has spaces or characters that no token has; set TORPOR_TOKEN to the one line in the node's admin.token")
	}
	roots, err := c.roots()
	if err != nil {
		return nil, err
	}
	return client.New(api.String(), token, roots), nil
}

// address returns the node's URL, unless a token would be readable on the way there.
func (c *console) address() (*url.URL, error) {
	variable, set := c.lookupEnv("TORPOR_API")
	given := cmp.Or(c.api, trim(variable))
	if given == "" && set {
		return nil, Usagef("TORPOR_API is set but empty; give it a node's URL, or unset it to call %s", defaultAPI)
	}
	api, err := parseAPI(cmp.Or(given, defaultAPI))
	if err != nil {
		return nil, err
	}
	allowed, _ := strconv.ParseBool(trim(c.getenv("TORPOR_ALLOW_HTTP"))) // any other text allows nothing
	if api.Scheme == "http" && !client.IsLoopback(api.Hostname()) && !allowed {
		return nil, Usagef("%s would get the token unencrypted; give the node --api-tls-cert and call https://%s, or use an SSH tunnel\n"+
			"if the network itself encrypts, as a VPN does, set TORPOR_ALLOW_HTTP=true", api, api.Host)
	}
	return api, nil
}

// roots returns the trusted certificates, or nil to use the system's.
func (c *console) roots() (*x509.CertPool, error) {
	file := cmp.Or(c.caCert, trim(c.getenv("TORPOR_CA_CERT")))
	if file == "" {
		return nil, nil
	}
	roots, err := pemfile.Roots(file)
	if err != nil {
		return nil, Usagef("--ca-cert or TORPOR_CA_CERT: %v", err)
	}
	return roots, nil
}

func parseAPI(address string) (*url.URL, error) {
	full := address
	if !strings.Contains(address, "://") {
		full = "http://" + address
	}
	api, err := url.Parse(full)
	if err != nil || api.Host == "" || (api.Scheme != "http" && api.Scheme != "https") {
		return nil, Usagef("%q is not a node's address; give --api or TORPOR_API a URL such as %s", address, defaultAPI)
	}
	if api.User != nil || api.RawQuery != "" || api.Fragment != "" {
		return nil, Usagef("the node's URL takes no user, query or fragment; the token goes in TORPOR_TOKEN")
	}
	// The same variable tells "torpor serve" where to listen, so it may name every interface.
	if host := api.Hostname(); api.Port() != "" && (host == "" || net.ParseIP(host).IsUnspecified()) {
		api.Host = net.JoinHostPort("127.0.0.1", api.Port())
	}
	return api, nil
}

func (c *console) token(api *url.URL) (string, error) {
	variable, set := c.lookupEnv("TORPOR_TOKEN")
	if token := trim(variable); token != "" {
		return token, nil
	}
	// A job whose secret is missing must not run as the admin.
	if set {
		return "", fault.New(fault.Unauthorized, "TORPOR_TOKEN is set but empty; give it a token, or unset it to use the local admin.token")
	}
	// A mistyped address must not be handed this machine's admin token.
	if !client.IsLoopback(api.Hostname()) {
		return "", fault.New(fault.Unauthorized, "set TORPOR_TOKEN to call %s; the local admin.token is sent only to a loopback address", api)
	}
	file := filepath.Join(cmp.Or(c.getenv("TORPOR_DATA"), defaultDataDir(os.Geteuid(), c.getenv)), "admin.token")
	content, err := os.ReadFile(file)
	if err != nil {
		return "", fault.New(fault.Unauthorized, "no token: %w\nstart a node with \"torpor serve\"; for a running one, set TORPOR_DATA to its data folder, or TORPOR_TOKEN", err)
	}
	token := trim(string(content))
	if token == "" {
		return "", fault.New(fault.Unauthorized, "no token: %s is empty; set TORPOR_TOKEN", file)
	}
	return token, nil
}

// trim cleans a value that a person typed, or that came from a file which an editor saved.
func trim(value string) string { return strings.TrimSpace(text.Decode([]byte(value))) }
