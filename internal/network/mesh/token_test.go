package mesh

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

var sample = Token{[]string{"127.0.0.1:7000", "[::1]:7000"}, hash(nil), "a $ecret?>", "cluster"}

func TestATokenIsOneWordThatSurvivesAnEditor(t *testing.T) {
	word := sample.String()
	if !regexp.MustCompile(`^torpor_join_[\w-]+$`).MatchString(word) {
		t.Errorf("%s needs quoting", word)
	}
	for _, text := range []string{word, " \t" + word + "\n", "\uFEFF" + word + "\r\n"} {
		if got, err := ParseToken(text); err != nil || !reflect.DeepEqual(got, sample) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func TestEveryCutOrTypoIsCaughtAndNeverQuoted(t *testing.T) {
	word := sample.String()
	for i := range word {
		typo := "A"
		if word[i] == 'A' {
			typo = "B"
		}
		for _, text := range []string{word[:i], word[:i] + word[i+1:], word[:i] + typo + word[i+1:]} {
			_, err := ParseToken(text)
			wantFault(t, err, fault.Invalid, "join token")
			if strings.Contains(err.Error(), word[len(tokenPrefix):][:8]) {
				t.Fatalf("the error quotes the token: %v", err)
			}
		}
	}
}
