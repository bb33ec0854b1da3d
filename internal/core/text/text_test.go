package text

import "testing"

func TestEveryWayOfSavingGivesTheSameText(t *testing.T) {
	for name, raw := range map[string]string{
		"plain":     "a\xc3\xa9",
		"UTF-8 BOM": "\xef\xbb\xbfa\xc3\xa9",
		"UTF-16 LE": "\xff\xfea\x00\xe9\x00",
		"UTF-16 BE": "\xfe\xff\x00a\x00\xe9",
	} {
		if got := Decode([]byte(raw)); got != "aé" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestBytesWithoutAMarkStayAsTheyAre(t *testing.T) {
	for _, raw := range []string{"", "a", "caf\xe9"} {
		if got := Decode([]byte(raw)); got != raw {
			t.Errorf("%q became %q", raw, got)
		}
	}
}
