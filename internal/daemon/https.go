package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"torpor/internal/core/state"
	"torpor/internal/node/certs"
	"torpor/internal/serve/edge"
)

const (
	reloadEvery = 2 * time.Second
	sweepEvery  = time.Minute
)

// openCertificates reads the operator's files and keeps them fresh.
func (n *node) openCertificates(flag string, cfg certs.FilesConfig) (*certs.Files, error) {
	cfg.Log, cfg.Metrics = n.log, n.certMetrics
	files, err := certs.OpenFiles(cfg)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	n.every(reloadEvery, func(context.Context) { files.Reload() })
	return files, nil
}

func (n *node) openTLSPort() (err error) {
	opts := n.opts.tls
	if opts.listen == "" {
		return nil
	}
	if len(opts.certs) > 0 || opts.dir != "" {
		n.ownCerts, err = n.openCertificates("--listen-tls", certs.FilesConfig{Pairs: opts.pairs(), Dir: opts.dir, ForHosts: true})
		if err != nil {
			return err
		}
	}
	n.tlsPort, err = n.listen("listen-tls", opts.listen)
	return err
}

func (n *node) openAPIPort() (err error) {
	n.apiPort, err = n.listen("api", n.opts.api)
	if err != nil {
		return err
	}
	n.apiPort = n.apiConnections.On(n.apiPort)
	if n.opts.tls.api.Cert == "" {
		return nil
	}
	files, err := n.openCertificates("--api-tls-cert", certs.FilesConfig{Pairs: []certs.Pair{n.opts.tls.api}})
	if err != nil {
		return err
	}
	// It offers no HTTP/2, so that calls and streams behave as they do without TLS.
	n.apiPort = secureUnlessLocal(n.apiPort, n.opts.headerTimeout, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return files.First(), nil }, MinVersion: tls.VersionTLS12,
	})
	n.closeLater(n.apiPort)
	return nil
}

// shareCertificates serves the cluster's edges, whatever this node's own flags are.
func (n *node) shareCertificates(context.Context) error {
	if n.is(state.Control) {
		certs.ServeLocks(n.cluster, n.peers)
	}
	if n.keepsData() {
		vault := certs.NewVault(n.cluster, n.store, n.key, n.log)
		vault.Serve(n.peers)
		n.spawn(vault.Tidy)
	}
	return nil
}

// serveClients starts the edge on its one or two ports.
func (n *node) serveClients() {
	opts := edge.Options{TrustedProxies: n.opts.trustedProxies, AccessLog: n.accessLog, Meter: n.edgeMeter(), Metrics: n.metrics}
	if n.tlsPort == nil {
		n.serveEdge(opts, n.edgeConnections.On(n.edgePort))
		return
	}
	source := &certs.Source{Cluster: n.cluster, Own: n.ownCerts, OrderWait: n.opts.headerTimeout}
	if n.opts.tls.acme.Directory != "" {
		source.Ordered = certs.NewOrdered(certs.OrderedConfig{
			ACME: n.opts.tls.acme, DNS: n.opts.tls.wildcards.dns, Limits: n.opts.tls.limits, Own: n.ownCerts,
			Cluster: n.cluster, Peers: n.peers, ID: n.dir.ID, Log: n.log, Metrics: n.certMetrics,
		})
		n.onClose(func() error {
			source.Ordered.Close()
			return nil
		})
		n.every(sweepEvery, func(context.Context) { source.Ordered.Sweep() })
		n.spawn(source.Ordered.Renew)
	}
	opts.HTTPS = edge.HTTPS{Certificates: source, Port: n.tlsPort.Addr().(*net.TCPAddr).Port, Redirect: !n.opts.tls.noRedirect}
	n.serveEdge(opts, n.edgeConnections.On(n.edgePort), tls.NewListener(n.edgeConnections.On(n.tlsPort), source.TLSConfig()))
}

func (n *node) tlsAddress() string {
	if n.tlsPort == nil {
		return ""
	}
	return n.tlsPort.Addr().String()
}
