package daemon

import (
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"torpor/internal/core/config"
	"torpor/internal/core/names"
	"torpor/internal/core/state"
	"torpor/internal/machine/process"
	"torpor/internal/network/admission"
	"torpor/internal/network/mesh"
	"torpor/internal/node/capacity"
	"torpor/internal/node/hostdata"
	"torpor/internal/node/wake"
	"torpor/internal/serve/api"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/edge"
	"torpor/internal/serve/edge/accesslog"
	"torpor/internal/storage/build"
	"torpor/internal/storage/store"
)

// options are a node's settings.
type options struct {
	data, listen, api, cluster string
	store, pprof               string
	name, region               string
	advertise, join            string
	roles, peers               []string
	token                      mesh.Token
	certLifetime               time.Duration
	logFormat                  string
	logLevel                   slog.Level
	accessLog                  accesslog.Options
	trustedProxies             []netip.Prefix
	unknownHostPage            pageFile
	noCgroups                  bool
	allowNoIsolation           bool
	uidBase                    int
	snapshotEvery              int
	tls                        tlsOptions
	localPorts                 []int
	// writeWatcher is set only by a check.
	writeWatcher wake.WriteWatcher

	admission     admission.Limits
	launch        wake.Limits
	capacity      capacity.Limits
	builds        build.Limits
	hostData      hostdata.Limits
	maxBusy       time.Duration
	maxHeader     int64
	headerTimeout time.Duration
	stallTimeout  time.Duration
	connections   connectionLimits
	maxAPIBody    int64
}

func defaultOptions() *options {
	return &options{
		data: cli.DefaultDataDir(), listen: "127.0.0.1:8080", api: "127.0.0.1:7070", cluster: "127.0.0.1:7071",
		accessLog: accesslog.Options{MaxBytes: accesslog.DefaultMaxBytes},
		logFormat: "auto", certLifetime: 30 * 24 * time.Hour, uidBase: process.DefaultUIDBase, snapshotEvery: 8192,
		capacity: capacity.Limits{Awake: 4000}, admission: admission.DefaultLimits, launch: wake.DefaultLimits, builds: build.DefaultLimits, hostData: hostdata.DefaultLimits, maxBusy: time.Hour,
		maxHeader: edge.DefaultMaxHeaderBytes, headerTimeout: edge.DefaultHeaderTimeout, stallTimeout: edge.DefaultStallTimeout, maxAPIBody: api.DefaultMaxBody,
	}
}

func (o *options) addAddressFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.listen, "listen", o.listen, "`address` on which apps are served")
	flags.StringVar(&o.api, "api", o.api, "`address` of the API, health checks and metrics")
	flags.StringVar(&o.cluster, "cluster", o.cluster, "`address` on which other nodes are answered")
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&o.data, "data", o.data, "`folder` for all that the node keeps")
	o.addAddressFlags(flags)
	flags.StringVar(&o.store, "store", "", "`URL` of the store: file:///DIR or s3://BUCKET/PREFIX?endpoint=URL&region=NAME (default: a folder in --data)")
	flags.StringVar(&o.name, "name", "", "the node's `name`, fixed at its first start (default: the machine's)")
	flags.StringVar(&o.region, "region", "", "the node's `region`, fixed at its first start (default \"default\")")
	flags.StringSliceVar(&o.roles, "roles", nil, "the node's `roles`, fixed at its first start: control, worker, edge (default: all, or all that the token gives)")
	flags.StringVar(&o.join, "join", "", "join a cluster with a `token` from \"torpor node token\"; a member just resumes")
	flags.StringVar(&o.advertise, "advertise", "", "`address` at which other nodes reach --cluster (default: that address)")
	flags.StringSliceVar(&o.peers, "peers", nil, "cluster `addresses` of other members, for when those that this node knows have all changed")
	flags.Var(span(&o.certLifetime), "cert-lifetime", "how long the certificates that this node signs are valid")
	flags.Var(prefixes{&o.trustedProxies}, "trusted-proxies", "addresses or ranges whose X-Forwarded-* headers are kept")
	flags.Var(&o.unknownHostPage, "unknown-host-page", "HTML that browsers get for a name that no host has")
	o.tls.addFlags(flags)
	flags.StringVar(&o.logFormat, "log-format", o.logFormat, "json, text, or auto: text on a terminal")
	flags.TextVar(&o.logLevel, "log-level", o.logLevel, "the least `level` to log: debug, info, warn or error")
	flags.StringVar(&o.accessLog.Path, "access-log", "", "`file` that gets a line of JSON for each request at this node's edge, or - for standard output (default: none)")
	flags.BoolVar(&o.accessLog.Queries, "access-log-queries", false, "put query strings in the access log, although they may have secrets")
	flags.StringVar(&o.pprof, "pprof", "", "`address` on which Go's profiles are served, with no token (default: none)")
	flags.BoolVar(&o.noCgroups, "no-cgroups", false, "contain apps in process groups even where cgroups work")
	flags.BoolVar(&o.allowNoIsolation, "allow-no-isolation", false, "run hosts even if the kernel gives neither namespaces nor Landlock, so that each can read the others' data")
	flags.IntSliceVar(&o.localPorts, "local-ports", nil, "TCP `ports` of this machine's loopback that every host may reach")
	flags.Var(count(&o.uidBase), "uid-base", "as root, hosts get the uids above this one")
	flags.Var(count(&o.snapshotEvery), "snapshot-every", "Raft log entries between snapshots, or a quarter of the number of hosts if that is more")

	flags.Var(count(&o.admission.PerHost), "max-waiting-per-host", "requests that may wait for one host")
	flags.Var(count(&o.admission.PerNode), "max-waiting", "requests that may wait on this node")
	flags.Var(span(&o.admission.Hold), "max-hold", "how long a request may wait")
	flags.Var(size(&o.maxHeader), "max-header-size", "size of a request's headers")
	flags.Var(span(&o.headerTimeout), "header-timeout", "how long a client may take to send its headers")
	flags.Var(span(&o.stallTimeout), "stall-timeout", "how long a client may make no progress in an upload or a download")
	flags.Var(count(&o.connections.edge), "max-connections", "connections to the edge, and requests in progress on them (default: a third of the descriptor limit, up to 100000)")
	flags.Var(count(&o.connections.edgePerHost), "max-connections-per-host", "requests and streams in progress for one host (default: four fifths of --max-connections)")
	flags.Var(count(&o.connections.outbound), "max-outbound", "outbound connections of all hosts (default: a sixteenth of the descriptor limit)")
	flags.Var(count(&o.connections.outboundPerHost), "max-outbound-per-host", "outbound connections of one host (default: half of --max-outbound, up to 1024)")
	flags.Var(count(&o.launch.Wakes), "max-wakes", "hosts that may be starting at once; more wait their turn")
	flags.Var(count(&o.capacity.Awake), "max-awake", "hosts that may be awake on this node; past it the least recently used idle one sleeps")
	flags.Var(size(&o.capacity.Memory), "max-memory", "memory of all awake hosts, with the same effect (default: four fifths of the machine's, and below the kernel's limit on hosts)")
	flags.Lookup("max-memory").DefValue = ""
	flags.Var(span(&o.maxBusy), "max-busy", "how long an idle app may hold itself awake")
	flags.Var(span(&o.launch.HookTimeout), "hook-timeout", "how long init or migrate may run")
	flags.Var(size(&o.launch.LogBytes), "max-log-size", "log kept for each host")
	flags.Var(size(&o.accessLog.MaxBytes), "max-access-log-size", "size of the access log's two files together")
	flags.Var(size(&o.builds.Bytes), "max-build-size", "size of a build")
	flags.Var(count(&o.builds.Files), "max-build-files", "files in a build")
	flags.Var(size(&o.builds.Config), "max-config-size", "size of a build's torpor.toml, up to 1MiB")
	flags.Var(span(&o.hostData.SaveWait), "max-save-wait", "how long an answer may wait for the store")
	flags.Var(size(&o.hostData.SleepingBytes), "max-sleeping-disk", "local data of sleeping hosts; past it the least recently used are evicted")
	flags.Var(size(&o.hostData.FreeBytes), "min-free-disk", "free space below which sleeping hosts are evicted")
	flags.Var(size(&o.hostData.Import.Bytes), "max-import-size", "size of an imported data folder")
	flags.Var(count(&o.hostData.Import.Files), "max-import-files", "files in an imported data folder")
	flags.Var(size(&o.maxAPIBody), "max-api-body", "size of an API call's JSON body")
}

func (o *options) check() (err error) {
	// The commands read TORPOR_API as a URL, and one variable serves both.
	api, secure := strings.CutPrefix(o.api, "https://")
	if secure && o.tls.api.Cert == "" {
		return cli.Usagef("--api %s needs --api-tls-cert and --api-tls-key", o.api)
	}
	o.api = strings.TrimSuffix(strings.TrimPrefix(api, "http://"), "/")
	if err := o.tls.check(); err != nil {
		return err
	}
	if o.logFormat != "auto" && o.logFormat != "json" && o.logFormat != "text" {
		return cli.Usagef("--log-format is json, text or auto, not %q", o.logFormat)
	}
	if o.store != "" {
		if err := store.CheckURL(o.store); err != nil {
			return cli.Usagef("--store: %v", err)
		}
	}
	if o.builds.Config > config.MaxSize {
		return cli.Usagef("--max-config-size can be at most %dMiB", config.MaxSize>>20)
	}
	if o.accessLog.MaxBytes < accesslog.MinMaxBytes {
		return cli.Usagef("--max-access-log-size must be at least %dMiB", accesslog.MinMaxBytes>>20)
	}
	if o.accessLog.Queries && o.accessLog.Path == "" {
		return cli.Usagef("--access-log-queries needs --access-log")
	}
	if o.certLifetime < minCertLifetime {
		return cli.Usagef("--cert-lifetime must be at least %s", minCertLifetime)
	}
	if o.join != "" {
		o.token, err = mesh.ParseToken(o.join)
		if err != nil {
			return cli.Usagef("--join: %v", err)
		}
	}
	if len(o.roles) > 0 {
		o.roles, err = state.ParseRoles(o.roles)
		if err != nil {
			return cli.Usagef("--roles: %v", err)
		}
	}
	for _, port := range o.localPorts {
		if port < 1 || port > 65535 {
			return cli.Usagef("--local-ports: %d is not a port from 1 to 65535", port)
		}
	}
	for _, peer := range o.peers {
		if _, _, err := net.SplitHostPort(peer); err != nil {
			return cli.Usagef("--peers: %q is not an address with a port, such as 10.0.0.2:7071", peer)
		}
	}
	for kind, label := range map[string]string{"node": o.name, "region": o.region} {
		if label == "" {
			continue
		}
		if err := names.Label(kind, label); err != nil {
			return cli.Usagef("%v", err)
		}
	}
	return nil
}
