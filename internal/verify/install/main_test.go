// Package install tests what a new user does first: the release files, the service and the README's steps.
package install

import (
	"testing"

	"torpor/internal/verify/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
