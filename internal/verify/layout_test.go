// Package verify holds the checks that look at Torpor as a whole.
package verify

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers lists the product's folders from the outside in. A package may import its own layer and those after it.
var layers = [][]string{
	{"cmd"},
	{"internal/daemon", "internal/sample"},
	{"internal/serve"},
	{"actors"},
	{"internal/node"},
	{"cluster"},
	{"internal/storage"},
	{"internal/network"},
	{"messages"},
	{"internal/machine"},
	{"internal/core"},
}

// banned lists what else the packages under a folder must not import.
var banned = map[string][]string{
	"internal/core": {"os", "net", "sync", "syscall", "log", "io/ioutil", "crypto/rand", "golang.org/x/sys"},
	// The host's actor knows nothing of how it is found, or of who calls it.
	"actors/host": {
		"torpor/actors/router", "torpor/actors/claims", "torpor/actors/rollout", "torpor/actors/operations",
		"torpor/actors/nodes", "torpor/actors/regions", "torpor/actors/schedules",
	},
}

// pure lists the exceptions: packages under a banned path that do no I/O.
var pure = []string{"net/netip", "net/url"}

// owners lists the only folders that may import a library, by the start of its path.
var owners = map[string][]string{
	"github.com/hashicorp/raft":              {"cluster"},
	"github.com/asynkron/protoactor-go":      {"actors"},
	"github.com/superfly/ltx":                {"internal/storage/history"},
	"github.com/aws/":                        {"internal/storage/store"},
	"github.com/caddyserver/":                {"internal/node/certs"},
	"github.com/mholt/acmez":                 {"internal/node/certs"},
	"go.uber.org/zap":                        {"internal/node/certs"},
	"github.com/google/go-containerregistry": {"internal/storage/image", "internal/verify/images"},
	"google.golang.org/grpc":                 {"internal/network/rpc"},
	"torpor/messages":                        {"messages", "internal/network/codec", "internal/network/rpc", "internal/storage/history", "internal/storage/ledger", "internal/storage/replica", "internal/storage/build"},
	"torpor/internal/verify":                 {"internal/verify"},
}

// vague lists the names that say nothing of a package's job.
var vague = []string{"util", "utils", "common", "types", "helpers", "misc"}

// layerOf returns -1 for a package in no layer.
func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(folders []string) bool { return underAny(pkg, folders...) })
}

func underAny(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

func mayImport(pkg, imported string) bool {
	if own, ours := strings.CutPrefix(imported, "torpor/"); ours && layerOf(own) < layerOf(pkg) {
		return false
	}
	for folder, bans := range banned {
		if underAny(pkg, folder) && underAny(imported, bans...) && !underAny(imported, pure...) {
			return false
		}
	}
	for library, folders := range owners {
		if strings.HasPrefix(imported, library) && !underAny(pkg, folders...) {
			return false
		}
	}
	return true
}

// It reads the source itself, so that no build tag hides a file.
func TestImportsPointTowardTheCoreAndLibrariesStayWithTheirOwners(t *testing.T) {
	root, sawCore := os.DirFS("../.."), false
	err := fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		source, err := parser.ParseFile(token.NewFileSet(), path.Join("../..", file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		sawCore = sawCore || underAny(file, "internal/core")
		pkg := path.Dir(file)
		if layerOf(pkg) < 0 && !underAny(pkg, "internal/verify") {
			t.Errorf("%s is in no layer", file)
		}
		if slices.Contains(vague, path.Base(pkg)) {
			t.Errorf("name the package of %s after its job", file)
		}
		for _, spec := range source.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); !mayImport(pkg, imported) {
				t.Errorf("%s must not import %s", file, imported)
			}
		}
		return nil
	})
	if err != nil || !sawCore {
		t.Fatalf("the walk did not cover the module: %v", err)
	}
}

func TestTheImportRulesTellRightFromWrong(t *testing.T) {
	for _, c := range []struct {
		pkg, imported string
		want          bool
	}{
		{"internal/core/claim", "torpor/internal/core/fault", true},
		{"internal/core/claim", "torpor/internal/machine/disk", false},
		{"internal/core/claim", "sync/atomic", false},
		{"internal/core/claim", "net/http", false},
		{"internal/machine/disk", "os", true},
		{"internal/machine/disk", "torpor/internal/serve/wire", false},
		{"cluster", "github.com/hashicorp/raft", true},
		{"actors/host", "github.com/hashicorp/raft-boltdb/v2", false},
		{"cmd/torpor", "github.com/asynkron/protoactor-go/actor", false},
		{"internal/serve/api", "torpor/messages", false},
		{"cluster", "torpor/messages", false},
		{"actors/host", "torpor/messages", false},
		{"internal/network/codec", "torpor/messages", true},
		{"internal/network/rpc", "google.golang.org/grpc/status", true},
		{"messages", "google.golang.org/grpc", false},
		{"actors/router", "torpor/internal/serve/edge", false},
		{"actors/router", "torpor/actors/host", true},
		{"actors/host", "torpor/actors/router", false},
		{"internal/serve/service", "torpor/internal/daemon", false},
		{"internal/node/hostdata", "torpor/cluster", true},
		{"internal/storage/replica", "torpor/cluster", false},
		{"internal/network/mesh", "torpor/internal/storage/store", false},
		{"internal/machine/process", "torpor/internal/network/mesh", false},
		{"internal/daemon", "torpor/internal/verify/rig", false},
	} {
		if got := mayImport(c.pkg, c.imported); got != c.want {
			t.Errorf("may %s import %s: got %t", c.pkg, c.imported, got)
		}
	}
}

func TestTheTopLevelShowsTheArchitecture(t *testing.T) {
	want := []string{"CHANGELOG.md", "Makefile", "README.md", "actors", "cluster", "cmd", "docs", "go.mod", "go.sum", "internal", "messages"}
	built := []string{"bin", "dist", "torpor"}
	entries, err := os.ReadDir("../..")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, entry := range entries {
		if name := entry.Name(); name[0] != '.' && !slices.Contains(built, name) {
			got = append(got, name)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the top level has %v, want %v", got, want)
	}
}
