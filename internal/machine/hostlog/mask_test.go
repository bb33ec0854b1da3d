package hostlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// masking gives a capture its output piece by piece, and returns what the log and Last then contain.
func masking(t *testing.T, secrets []string, pieces ...string) (logged, last []string) {
	t.Helper()
	dir := t.TempDir()
	c, err := newLog(dir, 1<<20).Capture("app", secrets...)
	must(t, err)
	for _, piece := range pieces {
		c.take([]byte(piece))
	}
	last = c.Last()
	c.Close()
	for _, line := range kept(t, dir, 0) {
		logged = append(logged, strings.TrimPrefix(line, "app: "))
	}
	return logged, last
}

func TestSecretsAreMaskedInTheLogAndInTheLastLines(t *testing.T) {
	secrets := []string{"hunter", "hunter22", "first line\r\n  second line\n", "bell\a\xff", "on", ""}
	logged, last := masking(t, secrets, "a hunter22, a hun", "ter\nfirst line\nsecond line\nbell\a\xff is on\n\x1b[1mhun\x1b[0mter\nunfinished hunter")
	want := []string{"a [secret], a [secret]", "[secret]", "[secret]", "[secret] is on", "[secret]", "unfinished [secret]"}
	if !slices.Equal(logged, want) || !slices.Equal(last, want) {
		t.Errorf("the log has %q\nand the last lines are %q", logged, last)
	}
}

func TestASecretIsMaskedWhereALongLineIsCut(t *testing.T) {
	const secret = "correct-horse"
	for before := maxLineBytes - len(secret); before <= maxLineBytes; before++ {
		line := strings.Repeat(".", before) + secret + "...\n"
		// The line is cut as soon as it is too long, when the secret may not all have come.
		logged, _ := masking(t, []string{secret}, line[:maxLineBytes+2], line[maxLineBytes+2:])
		if got := strings.Join(logged, ""); strings.Trim(got, ".") != "[secret]" {
			t.Fatalf("after %d bytes the log has %q", before, strings.Trim(got, "."))
		}
	}
}

func TestASecretLongerThanALineIsMasked(t *testing.T) {
	var secret strings.Builder
	for i := range maxLineBytes {
		fmt.Fprint(&secret, "€", i)
	}
	logged, _ := masking(t, []string{secret.String()}, "key: "+secret.String()+"\n")
	if rest := strings.ReplaceAll(strings.Join(logged, ""), "[secret]", ""); rest != "key: " {
		t.Errorf("the log has %.200q", rest)
	}
}
