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

// banned lists what the packages under a folder must not import.
var banned = map[string][]string{
	"internal/core": {
		"torpor/actors", "torpor/cluster", "torpor/cmd", "torpor/messages", "torpor/internal",
		"os", "net", "sync", "syscall", "log", "io/ioutil", "crypto/rand", "golang.org/x/sys",
	},
	"internal/system": {"torpor/actors", "torpor/cluster", "torpor/internal/serve"},
	"cluster":         {"torpor/actors", "torpor/internal/serve"},
}

// pure lists the exceptions: packages under a banned path that do no I/O.
var pure = []string{"torpor/internal/core", "net/netip", "net/url"}

// owners lists the only folders that may import a library, by the start of its path.
var owners = map[string][]string{
	"github.com/hashicorp/raft":         {"cluster"},
	"github.com/asynkron/protoactor-go": {"actors"},
	"github.com/benbjohnson/litestream": {"internal/system/replica"},
	"github.com/aws/":                   {"internal/system/store"},
	"github.com/caddyserver/":           {"internal/system/certs"},
	"github.com/mholt/acmez":            {"internal/system/certs"},
	"go.uber.org/zap":                   {"internal/system/certs"},
	"google.golang.org/grpc":            {"internal/system/rpc"},
	"torpor/messages":                   {"messages", "internal/system/codec", "internal/system/rpc"},
	"torpor/internal/verify":            {"internal/verify"},
}

func underAny(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

func mayImport(pkg, imported string) bool {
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
		for _, spec := range source.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); !mayImport(path.Dir(file), imported) {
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
		{"internal/core/claim", "torpor/internal/system/disk", false},
		{"internal/core/claim", "sync/atomic", false},
		{"internal/core/claim", "net/http", false},
		{"internal/system/disk", "os", true},
		{"internal/system/disk", "torpor/internal/serve/wire", false},
		{"cluster", "github.com/hashicorp/raft", true},
		{"actors/host", "github.com/hashicorp/raft-boltdb/v2", false},
		{"cmd/torpor", "github.com/asynkron/protoactor-go/actor", false},
		{"internal/serve/api", "torpor/messages", false},
		{"cluster", "torpor/messages", false},
		{"actors/host", "torpor/messages", false},
		{"internal/system/codec", "torpor/messages", true},
		{"internal/system/rpc", "google.golang.org/grpc/status", true},
		{"messages", "google.golang.org/grpc", false},
	} {
		if got := mayImport(c.pkg, c.imported); got != c.want {
			t.Errorf("may %s import %s: got %t", c.pkg, c.imported, got)
		}
	}
}
