package service

import (
	"fmt"
	"strings"
	"testing"

	"torpor/internal/serve/wire"
)

func TestALostQuorumNamesTheVotersToStartAndHowMany(t *testing.T) {
	// V and v are voters, and W and w are not. Capitals answer.
	for members, want := range map[string]string{
		"Vv":    "Start n2, or",
		"Wv":    "Start n2, or",
		"Wvv":   "Start n2 and n3, or",
		"Vvvw":  "Start at least 1 of n2 and n3, or",
		"Vvvvv": "Start at least 2 of n2, n3, n4 and n5, or",
		"VVvv":  "Start at least 1 of n3 and n4, or",
		"VVvw":  "Enough control nodes answer",
	} {
		var views []wire.Member
		for i, kind := range members {
			answers := kind == 'V' || kind == 'W'
			views = append(views, wire.Member{Name: fmt.Sprint("n", i+1), Voter: kind == 'V' || kind == 'v', Answers: &answers})
		}
		if got := noQuorumView(views).Advice; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", members, got, want)
		}
	}
}
