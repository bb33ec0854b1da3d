package install

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"torpor/internal/verify/rig"
)

// listed is a package as "go list" describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          struct{ Main bool }

	checked map[string]*types.Package
}

func (p listed) Import(path string) (*types.Package, error) {
	if vendored, ok := p.ImportMap[path]; ok {
		path = vendored
	}
	return p.checked[path], nil
}

// check looks inside functions only in this module.
func (p listed) check(t *testing.T, positions *token.FileSet) *types.Package {
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		rig.Must(t, err)
		files = append(files, file)
	}
	config := types.Config{Error: func(e error) { t.Error(e) }, Importer: p, IgnoreFuncBodies: !p.Module.Main, Sizes: types.SizesFor("gc", "arm64")}
	checked, _ := config.Check(p.ImportPath, positions, files, nil) // each error has been reported
	return checked
}

// Checking the types takes seconds, where compiling for another system takes minutes.
func TestTheProgramForMacOSHasNoTypeErrorAndNoDaemon(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", "./cmd/torpor")
	cmd.Dir, cmd.Env, cmd.Stderr = rig.Root(t), append(os.Environ(), "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0"), os.Stderr
	out, err := cmd.Output()
	rig.Must(t, err)
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	for list := json.NewDecoder(bytes.NewReader(out)); list.More(); {
		p := listed{checked: checked}
		rig.Must(t, list.Decode(&p))
		if checked[p.ImportPath] == nil {
			checked[p.ImportPath] = p.check(t, positions)
		}
	}
	for path, want := range map[string]bool{
		"torpor/cmd/torpor": true, "torpor/internal/serve/cli": true,
		"torpor/internal/daemon": false, "torpor/internal/machine/process": false,
	} {
		rig.Equal(t, path+" is in the program", checked[path] != nil, want)
	}
}
