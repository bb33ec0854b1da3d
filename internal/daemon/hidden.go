package daemon

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"torpor/internal/core/state"
	"torpor/internal/serve/cli"
	"torpor/internal/serve/edge/accesslog"
	"torpor/internal/storage/store"
)

// keyFileVariables name the files in which the AWS SDK finds a bucket's keys, or a token that gets them.
var keyFileVariables = []string{
	"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
}

// keyFolders are where the daemon's user keeps credentials, below its home.
var keyFolders = []string{".aws", ".docker", ".gnupg", ".ssh"}

// secrets returns what no host may read, outside the node's folder: the directory stores that it knows of, the keys of certificates, and the usual places of other keys.
func (n *node) secrets() []string {
	tls := n.opts.tls
	paths := append([]string{tls.dir, tls.api.Key, store.DirOf(n.opts.store)}, tls.keys...)
	paths = append(paths, "/etc/torpor")
	for _, variable := range keyFileVariables {
		paths = append(paths, os.Getenv(variable))
	}
	if home, err := os.UserHomeDir(); err == nil {
		for _, folder := range keyFolders {
			paths = append(paths, filepath.Join(home, folder))
		}
	}
	if n.cluster != nil {
		for region := range n.cluster.State().Regions() {
			for _, known := range append([]state.Store{region.Store, region.Migration.To}, region.Former...) {
				paths = append(paths, store.DirOf(known.URL))
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// privateFolders returns where the daemon's user keeps its files and its sockets, and where the commands find their token.
func privateFolders() []string {
	// A user's folder in /run/user appears only at a login, which may come after a host's wake.
	folders := []string{"/run/user", cli.DefaultDataDir()}
	for _, variable := range []string{"HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		folders = append(folders, os.Getenv(variable))
	}
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		folders = append(folders, account.HomeDir)
	}
	return slices.DeleteFunc(folders, func(folder string) bool { return !filepath.IsAbs(folder) })
}

// accessLogFile also finds the file to which standard output is redirected.
func (n *node) accessLogFile() string {
	if n.opts.accessLog.Path == accesslog.Stdout {
		return "/proc/self/fd/1"
	}
	return n.opts.accessLog.Path
}
