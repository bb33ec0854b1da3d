package images

import (
	"os/exec"
	"regexp"
	"testing"
)

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// WithLibraries returns a layer that has some of this machine's programs or modules at their own paths, and the libraries that they load.
func WithLibraries(t testing.TB, programs ...string) (layer Layer) {
	t.Helper()
	for _, program := range programs {
		layer = append(layer, Program("."+program, program))
	}
	return append(layer, Libraries(t, programs...)...)
}

// Libraries returns a layer that has the libraries that some programs load.
func Libraries(t testing.TB, programs ...string) (layer Layer) {
	t.Helper()
	added := map[string]bool{}
	for _, program := range programs {
		listing, _ := exec.Command("ldd", program).Output() // it fails for a static program
		for _, match := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
			if library := match[1]; !added[library] {
				added[library] = true
				layer = append(layer, Program("."+library, library))
			}
		}
	}
	return layer
}
