package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func FuzzADotenvFileIsReadBackOrRefusedUnquoted(f *testing.F) {
	const secret = "hunter2"
	f.Add("# note\r\nexport A=1 # one\nB = 'two\nlines'\nC=\"a\\n\\\"b\\$\"\nD=\n")
	f.Add("A=\"" + secret)
	f.Add(secret)
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`)
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parseDotenv(".env", text)
		if err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
			if strings.Contains(err.Error(), secret) {
				t.Fatal(err)
			}
			return
		}
		var written strings.Builder
		for _, v := range set {
			fmt.Fprintf(&written, "%s=\"%s\"\r\n", v.Name, escape.Replace(v.Value))
		}
		if again, err := parseDotenv(".env", written.String()); !slices.Equal(again, set) {
			t.Fatalf("%+v comes back as %+v, %v", set, again, err)
		}
	})
}
