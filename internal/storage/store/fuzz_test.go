package store

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

func FuzzAStoreURLNamesOnePlaceAndNoErrorQuotesIt(f *testing.F) {
	const secret = "hunter2"
	for _, raw := range []string{
		"file:///var/lib/a%20b/../c", "\ufeffs3://bucket/a/b/?endpoint=http://127.0.0.1:9000/&region=eu-west-1\r\n",
		"s3://key:" + secret + "@bucket", "s3://bucket?key=" + secret, "s3://bucket?endpoint=https://a:" + secret + "@b", "s3://bucket/%2e%2e",
		"s3://bucket?addressing=host&credentials=chain", "s3://bucket?credentials=" + secret,
	} {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		at, err := parseURL(raw)
		if err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
			if strings.Contains(err.Error(), secret) {
				t.Fatal(err)
			}
			return
		}
		if at.dir != "" && !filepath.IsAbs(at.dir) || at.prefix != "" && !filepath.IsLocal(at.prefix) || (at.dir == "") == (at.bucket == "") {
			t.Fatalf("accepted %+v", at)
		}
		if again, err := parseURL(spell(at)); again != at || !Overlap(raw, spell(at)) {
			t.Fatalf("%+v is spelt %q, which is read as %+v, %v", at, spell(at), again, err)
		}
	})
}

func spell(at location) string {
	if at.dir != "" {
		return DirURL(at.dir)
	}
	query := url.Values{}
	for name, value := range map[string]string{"endpoint": at.endpoint, "region": at.region, "addressing": at.addressing, "credentials": at.credentials} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return "s3://" + at.bucket + "/" + at.prefix + "?" + query.Encode()
}
