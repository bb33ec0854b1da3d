package storejobs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/state"
	"torpor/internal/network/codec"
)

func TestBuildsAreStoredByFileOnceNoMemberRunsTheFirstRelease(t *testing.T) {
	current := state.Node{Profile: state.Profile{Understands: codec.Capabilities()}}
	released := state.Node{Profile: state.Profile{Understands: []uint32{codec.KindOf(state.AddAccount{})}}}
	mixed, upgraded := noFirstRelease(slices.Values([]state.Node{current, released})), noFirstRelease(slices.Values([]state.Node{current, current}))
	if mixed || !upgraded {
		t.Errorf("by file: %t in a mixed cluster, and %t in an upgraded one", mixed, upgraded)
	}
}

func TestImagesNeedEveryWorkerThatAnswersToRunOneArchitecture(t *testing.T) {
	workers := []state.Node{{Name: "a"}, {Name: "b"}}
	for want, answers := range map[string][]platform{
		"arm64 <nil>":                        {{}, {Architecture: "arm64"}},
		"node b cannot run images: not root": {{Architecture: "arm64"}, {Architecture: "arm64", NoImages: "not root"}},
		"a is arm64 and node b is amd64":     {{Architecture: "arm64"}, {Architecture: "amd64"}},
		"no worker answers":                  {{}, {}},
	} {
		architecture, err := commonArchitecture(workers, answers)
		if got := fmt.Sprint(architecture, " ", err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
