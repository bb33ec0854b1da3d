package storejobs

import (
	"slices"
	"testing"

	"torpor/internal/core/state"
	"torpor/internal/network/codec"
	"torpor/internal/storage/catalog"
)

func TestBuildsAreStoredByFileOnceNoMemberRunsTheFirstRelease(t *testing.T) {
	current := state.Node{Profile: state.Profile{Understands: codec.Capabilities()}}
	released := state.Node{Profile: state.Profile{Understands: []uint32{codec.KindOf(state.AddAccount{})}}}
	mixed, upgraded := buildFormat(slices.Values([]state.Node{current, released})), buildFormat(slices.Values([]state.Node{current, current}))
	if mixed != catalog.PlainFormat || upgraded != catalog.FilesFormat {
		t.Errorf("format %d in a mixed cluster, and %d in an upgraded one", mixed, upgraded)
	}
}
