package daemon

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"torpor/internal/core/config"
	"torpor/internal/machine/sandbox"
)

// maxRefusedFolders bounds the report of an app that tries to write all over the machine.
const maxRefusedFolders = 50

// disposable matches the folders whose content is usually not worth saving.
var disposable = regexp.MustCompile(`(?i)(^|/)\.?(te?mp|caches?|logs?|run|locks?|pids?|sessions)(/|$)`)

// refusedWrites gathers the places where an app tried to write and could not. The zero value is empty.
type refusedWrites struct {
	mu sync.Mutex
	// byFolder has one refused path for each folder. Both are absolute, or relative to the build.
	byFolder map[string]string
	pycache  bool
}

func (w *refusedWrites) add(refused sandbox.RefusedWrite, build string) {
	place := refused.Path
	if config.Within(place, build) {
		place = path.Join(".", strings.TrimPrefix(place, build))
	}
	folder := place
	if !refused.Folder {
		folder = path.Dir(place)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case path.Base(folder) == "__pycache__":
		w.pycache = w.pycache || !path.IsAbs(folder)
	case config.CheckMountable(folder) != nil, folder == "/" && refused.Folder:
	case w.byFolder == nil:
		w.byFolder = map[string]string{folder: place}
	case w.byFolder[folder] == "" && len(w.byFolder) < maxRefusedFolders:
		w.byFolder[folder] = place
	}
}

// advice returns a line for each folder that is not within another of them.
func (w *refusedWrites) advice() (lines []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var named []string
	for _, folder := range slices.Sorted(maps.Keys(w.byFolder)) {
		if slices.ContainsFunc(named, func(outer string) bool { return config.Within(folder, outer) }) {
			continue
		}
		mend := fmt.Sprintf("to save it, add below [data]: paths = [%q]", folder)
		if disposable.MatchString(folder) {
			mend = fmt.Sprintf("if it need not be saved, add below [data]: scratch = [%q]", folder)
		}
		switch folder {
		case ".":
			mend = `have the app keep it in ${DATA_DIR} or, if it need not be saved, add below [data]: scratch = ["."]`
		case "/", "/run":
			mend = "have the app keep it in ${DATA_DIR} or ${TMPDIR}"
		default:
			named = append(named, folder)
		}
		lines = append(lines, fmt.Sprintf("%q: %s", w.byFolder[folder], mend))
	}
	if w.pycache {
		lines = append(lines, `"__pycache__": Python compiles some modules at every wake; before the deploy, run: python -m compileall .`)
	}
	return lines
}
