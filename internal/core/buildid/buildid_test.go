package buildid

import "testing"

func TestTheStoredFormsAreReadAndWrittenUnchanged(t *testing.T) {
	for text, want := range map[string]Start{
		"":           {},
		"abc":        {Build: New("abc", "")},
		"abc+12":     {Build: New("abc", "12")},
		"abc@7":      {Build: New("abc", ""), Revision: 7},
		"abc+12@700": {Build: New("abc", "12"), Revision: 700},
	} {
		var got Start
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want || got.String() != text {
			t.Errorf("%q was read as %v, %v", text, got, err)
		}
	}
	if new(Start).UnmarshalText([]byte("abc@x")) == nil {
		t.Error("a revision that is no number was accepted")
	}
}

func TestVariablesMakeAnotherBuildOfTheSameContent(t *testing.T) {
	plain, varied := New("abc", ""), New("abc", "12")
	if plain == varied || !plain.SameContent(varied) || plain.SameContent(New("abd", "")) {
		t.Errorf("%v and %v are compared wrongly", plain, varied)
	}
	if !New("", "").IsZero() || plain.IsZero() {
		t.Error("only the empty id is zero")
	}
}
