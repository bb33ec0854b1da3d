package pemfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"torpor/internal/network/pemfile"
	"torpor/internal/verify/rig"
)

func save(t *testing.T, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "saved.pem")
	rig.Must(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	authority := rig.NewAuthority(t)
	own := authority.Issue(time.Hour, "a.test")
	leaf, key, chain := string(own.Cert), string(own.Key), string(authority.Issue(time.Hour).Cert)
	for name, content := range map[string]string{
		"clean":             leaf + chain + key,
		"key first":         key + leaf + chain,
		"CRLF":              strings.ReplaceAll(leaf+chain+key, "\n", "\r\n"),
		"byte-order marks":  "\ufeff" + leaf + "\ufeff" + chain + key,
		"no final line end": strings.TrimSpace(leaf) + strings.TrimSpace(chain) + strings.TrimSpace(key),
		"with notes":        "Bag Attributes\n" + leaf + "subject=x\n" + chain + key,
	} {
		t.Run(name, func(t *testing.T) {
			file := save(t, content)
			pair, err := pemfile.Pair(file, file)
			rig.Must(t, err)
			rig.Equal(t, "certificates", len(pair.Certificate), 2)
			rig.Equal(t, "the leaf is the first", pair.Leaf.Equal(own.Leaf), true)
		})
	}
}

func TestABadFileIsRefusedByNameWithItsCause(t *testing.T) {
	authority := rig.NewAuthority(t)
	own, other := authority.Issue(time.Hour, "a.test"), authority.Issue(time.Hour)
	leaf, key := string(own.Cert), string(own.Key)
	for _, c := range []struct{ content, want string }{
		{"", "not a PEM file"},
		{string(own.Leaf.Raw), "not a PEM file"},
		{leaf + key + strings.Repeat("\n", 5<<20), "not a PEM file"},
		{key, "has no certificate"},
		{leaf, "has no private key"},
		{key + leaf + string(other.Cert[:200]), "cut short"},
		{key + leaf + strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE"), "certificate 2 in"},
		{leaf + strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE"), "passphrase"},
		{string(other.Cert) + leaf + key, "not the key of the first certificate"},
	} {
		file := save(t, c.content)
		if _, err := pemfile.Pair(file, file); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), file) {
			t.Errorf("got %v, want the file's name and %q", err, c.want)
		}
	}
}
