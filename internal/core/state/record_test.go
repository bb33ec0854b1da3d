package state

import (
	"reflect"
	"testing"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
)

// transient has the fields of a claim that its record leaves out, each with the reason.
var transient = map[string]string{
	"Holder":       "a recovered cluster has new nodes",
	"Visited":      "a recovered cluster has new nodes",
	"Lost":         "a recovered cluster has new nodes",
	"Standby":      "a recovered cluster has new nodes",
	"Trial":        "a recovery ends trials, and the record names the build that the data belongs to",
	"Last":         "a recovery forgets the point to roll back to",
	"Return":       "a recovery ends rollbacks",
	"Permit":       "the operator can ask for the retry again",
	"Released":     "the operator can release the host again",
	"EnvRevision":  "revisions count from zero again",
	"GoodRevision": "revisions count from zero again",
	"EnvError":     "a recovered host's variables count as passed",
	"GoodEnv":      "a recovered host's variables count as passed",
	"Used":         "every recovered host counts as used",
	"Attempt":      "a recovery derives it from the epochs in the store",
	"AttemptID":    "no attempt of the old cluster may be committed",
	"GivenUp":      "it only explains a transition that is over",
	"Restarts":     "a recovered host has a fresh restart budget",
	"Exhausted":    "a recovered host has a fresh restart budget",
	"Duties":       "a recovery derives them from what the stores contain",
}

// fieldsOf names the fields of T, with those of its embedded parts.
func fieldsOf[T any]() map[string]bool {
	names := map[string]bool{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if !field.Anonymous || field.Type.Kind() != reflect.Struct {
			names[field.Name] = true
		}
	}
	return names
}

func fieldOf(c *claim.Claim, name string) reflect.Value {
	return reflect.ValueOf(c).Elem().FieldByName(name)
}

// fullyRecorded returns a claim with a value in each field of the record.
func fullyRecorded() *claim.Claim {
	c := recordOf(second, "east", 9)
	c.Aliases, c.Serial, c.CreateKey, c.CreatedAt = []string{"alias.test"}, 80, "key", ledgerTime
	c.Good, c.Pin, c.Hold = buildid.Parse("old"), buildid.Parse("new"), claim.EveryRollout
	c.BoundTo = buildid.Parse("old")
	c.Transition = claim.Restoring{Tag: claim.Tag{ID: "back", Since: 8}, Point: base, Build: buildid.Parse("new")}
	c.Env = []claim.Variable{{Name: "A", Value: "1"}}
	c.Labels, c.Settings = claim.Labels{{Key: "plan", Value: "pro"}}, &config.Settings{Idle: config.Never}
	c.Source = claim.Position{Epoch: 4, Round: 17}
	c.Stopped, c.Fence = true, claim.Fence{Generation: 3, Owner: "backup"}
	return c
}

func TestEveryFieldOfAClaimIsEitherInItsRecordOrDeclaredTransient(t *testing.T) {
	inClaim, inRecord := fieldsOf[claim.Claim](), fieldsOf[claim.Record]()
	for name := range inClaim {
		if inRecord[name] == (transient[name] != "") {
			t.Errorf("Claim.%s must be in exactly one of claim.Record, if a recovery needs it, and the list transient", name)
		}
	}
	for name := range transient {
		if !inClaim[name] {
			t.Errorf("%s is declared transient, but is no field of Claim", name)
		}
	}
}

func TestEveryFieldOfARecordSurvivesARecovery(t *testing.T) {
	want := fullyRecorded()
	l, _ := deployed(t).do(deploy("r2", "new", first)).recovered(found(want.Record().Claim(), want.Source.Epoch))
	// The recovery is itself a change to the claim.
	want.Version++
	for name := range fieldsOf[claim.Record]() {
		value := fieldOf(want, name)
		if !value.IsValid() || value.IsZero() {
			t.Fatalf("Record.%s needs a field of that name in Claim, and a value in fullyRecorded", name)
		}
		equal(t, "the recovered "+name, fieldOf(l.host(second), name).Interface(), value.Interface())
	}
}

func TestAChangeToARecordedFieldOutdatesTheRecordExceptForProgress(t *testing.T) {
	full := fullyRecorded()
	for name := range fieldsOf[claim.Record]() {
		cleared := fullyRecorded()
		fieldOf(cleared, name).SetZero()
		if name == "Good" {
			cleared.BoundTo = buildid.ID{}
		}
		// The data belongs to the same build without the bond, whose own change is tested with the state.
		progress := name == "Source" || name == "Version" || name == "Transition" || name == "BoundTo"
		equal(t, "a rewrite after clearing "+name, cleared.Record().Outdates(full.Record()), !progress)
		equal(t, "a rewrite after setting "+name, full.Record().Outdates(cleared.Record()), !progress && name != "Good")
	}
	empty := claim.Claim{Variables: claim.Variables{Env: []claim.Variable{}}}
	equal(t, "a rewrite for an empty list", empty.Record().Outdates(claim.Claim{}.Record()), false)
}
