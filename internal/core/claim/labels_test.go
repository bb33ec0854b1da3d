package claim

import (
	"fmt"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

func TestLabelsAreBoundedText(t *testing.T) {
	for key, value := range map[string]string{
		"": "", "a=b": "", "-a": "", "a b": "", strings.Repeat("k", MaxLabelKey+1): "",
		"long": strings.Repeat("v", MaxLabelValue+1), "lines": "a\nb", "bytes": "\xff",
	} {
		if _, err := NewLabels(map[string]string{key: value}); fault.CodeOf(err) != fault.Invalid {
			t.Errorf("%q=%q gives %v", key, value, err)
		}
	}
	given := map[string]string{strings.Repeat("k", MaxLabelKey): strings.Repeat("v", MaxLabelValue)}
	for i := 1; i < MaxLabels; i++ {
		given[fmt.Sprint(i)] = ""
	}
	full, err := NewLabels(given)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := full.Change(Labels{{Key: "more"}}, nil); fault.CodeOf(err) != fault.TooLarge {
		t.Errorf("one label too many gives %v", err)
	}
	if _, err := full.Change(Labels{{Key: "more"}}, []string{"1"}); err != nil {
		t.Errorf("one label in place of another gives %v", err)
	}
}

func TestASelectorNeedsEveryTermToMatch(t *testing.T) {
	labels := Labels{{"note", "a=b"}, {"plan", "pro"}, {"trial", ""}}
	for terms, want := range map[string]bool{
		"": true, "plan": true, "plan=pro": true, "trial=": true, "note=a=b": true, "plan=pro trial": true,
		"plan=": false, "plan=Pro": false, "pro": false, "plan=pro plan=free": false, "plan other": false,
	} {
		if got := Selector(strings.Fields(terms)).Matches(labels); got != want {
			t.Errorf("%q gives %t", terms, got)
		}
	}
}
