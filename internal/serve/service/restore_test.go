package service

import (
	"slices"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/state"
)

func TestACopyOfAHostWhoseVariablesFailedGetsTheLastThatPassed(t *testing.T) {
	passed, failed := []claim.Variable{{Name: "A", Value: "good"}}, []claim.Variable{{Name: "A", Value: "bad"}}
	original := &claim.Claim{Variables: claim.Variables{Env: failed, EnvError: "exited", GoodEnv: passed}}
	create, warnings := inherit(state.CreateHost{}, original, false)
	if !slices.Equal(create.Env, passed) || len(warnings) != 1 {
		t.Errorf("the copy has %v, with the warnings %q", create.Env, warnings)
	}
}
