package store_test

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

// signedWell signs the headers that a request says are signed, as they arrived, and compares.
func signedWell(r *http.Request) bool {
	got := r.Header.Get("Authorization")
	_, names, _ := strings.Cut(got, "SignedHeaders=")
	names, _, _ = strings.Cut(names, ",")
	again := r.Clone(r.Context())
	again.Header = http.Header{}
	for name := range strings.SplitSeq(names, ";") {
		if name != "host" && name != "content-length" {
			again.Header[http.CanonicalHeaderKey(name)] = r.Header.Values(name)
		}
	}
	at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	keys := aws.Credentials{AccessKeyID: storetest.AccessKey, SecretAccessKey: storetest.SecretKey}
	err := v4.NewSigner().SignHTTP(r.Context(), keys, again, r.Header.Get("X-Amz-Content-Sha256"), "s3", "us-east-1", at)
	return err == nil && again.Header.Get("Authorization") == got
}

func TestAFrontEndMayRewriteAcceptEncodingButNoSignedHeader(t *testing.T) {
	for _, header := range []string{"Accept-Encoding", "Amz-Sdk-Invocation-Id"} {
		next := storetest.S3Handler(t)
		s := storetest.Open(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
			r.Header.Set(header, r.Header.Get(header)+",gzip(gfe)")
			if !signedWell(r) {
				http.Error(w, refusal("SignatureDoesNotMatch"), http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		}))
		if header == "Accept-Encoding" {
			must(t, store.Check(t.Context(), s))
		} else {
			says(t, store.Check(t.Context(), s), "keys are wrong")
		}
	}
}

func TestTheBucketGoesInThePathOrInTheHostname(t *testing.T) {
	storetest.SetEnv(t)
	for parameter, host := range map[string]string{"": "s3.test", "&addressing=path": "s3.test", "&addressing=host": storetest.Bucket + ".s3.test"} {
		next := storetest.S3Handler(t)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Host != host || !signedWell(r) {
				t.Errorf("%q: a request for %s%s", parameter, r.Host, r.URL)
			}
			if host != "s3.test" {
				r.URL.Path = "/" + storetest.Bucket + r.URL.Path
			}
			next.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		s := storetest.Open(t, storetest.S3URL("http://s3.test")+parameter)
		store.DialOnly(s, server.Listener.Addr().String())
		must(t, store.Check(t.Context(), s))
	}
}

func TestThrottlingOutlastsTheTriesThatAnOutageGets(t *testing.T) {
	var refusals, status atomic.Int64
	var code atomic.Value
	next := storetest.S3Handler(t)
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if refusals.Add(-1) >= 0 {
			http.Error(w, refusal(code.Load().(string)), int(status.Load()))
			return
		}
		next.ServeHTTP(w, r)
	})
	refuse := func(times, with int64, name string) {
		code.Store(name)
		status.Store(with)
		refusals.Store(times)
	}
	s := storetest.Open(t, url)
	refuse(4, http.StatusTooManyRequests, "TooManyRequests")
	must(t, s.Put(t.Context(), "k", nil))
	refuse(5, http.StatusServiceUnavailable, "SlowDown")
	_, err := store.Read(t.Context(), s, "k", 0, -1)
	must(t, err)
	refuse(4, http.StatusServiceUnavailable, "ServiceUnavailable")
	says(t, s.Put(t.Context(), "k", nil), "failing")
	store.SetThrottle(s, 10*time.Millisecond)
	refuse(1000, http.StatusServiceUnavailable, "SlowDown")
	allSay(t, s, "fewer requests")
}

func TestTheFenceCheckSendsTwoReadsAtOnceAndSeesAMarkerAlone(t *testing.T) {
	var checking atomic.Bool
	meet := make(chan struct{})
	next := storetest.S3Handler(t)
	s := storetest.Open(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
		if checking.Load() {
			if r.URL.Query().Has("list-type") {
				t.Errorf("a listing: %s", r.URL)
			}
			// Neither read is answered before the other has arrived.
			select {
			case meet <- struct{}{}:
			case <-meet:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	}))
	check := func() error {
		checking.Store(true)
		defer checking.Store(false)
		return store.Unfenced(t.Context(), s, first)
	}
	must(t, store.Enroll(t.Context(), s, first))
	must(t, check())
	// This is all that the first release writes for a fence.
	must(t, s.Put(t.Context(), "enrollments/c/1/fenced", nil))
	if err := check(); !errors.Is(err, store.ErrFenced) {
		t.Errorf("got %v", err)
	}
	must(t, s.Delete(t.Context(), storetest.Keys(t, s, "", "")...))
	says(t, store.Unfenced(t.Context(), s, first), "emptied")
}

func TestAFenceCountsEvenIfAnEmptyBucketAnswersForItsMarker(t *testing.T) {
	fenceCluster := func(ctx context.Context, s store.Store, e store.Enrollment) error {
		return store.FenceCluster(ctx, s, e.Cluster)
	}
	for _, fence := range []func(context.Context, store.Store, store.Enrollment) error{store.Fence, fenceCluster} {
		own, empty := storetest.S3Handler(t), storetest.S3Handler(t)
		s := storetest.Open(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/fenced") {
				empty.ServeHTTP(w, r)
				return
			}
			own.ServeHTTP(w, r)
		}))
		must(t, errors.Join(store.Enroll(t.Context(), s, first), fence(t.Context(), s, first)))
		says(t, store.Unfenced(t.Context(), s, first), "replaced")
	}
}

func TestAPurgeRemovesOldVersionsAndMarkersAndNothingCurrent(t *testing.T) {
	next, versions := storetest.VersionedS3Handler(t)
	s, ctx := storetest.Open(t, listen(t, next.ServeHTTP)), t.Context()
	for _, text := range []string{"old", "new"} {
		for _, key := range []string{"a/gone", "a/kept", "b/other"} {
			must(t, s.Put(ctx, key, []byte(text)))
		}
	}
	// A client that has written nothing does not know of the versions, and leaves them.
	must(t, storetest.Open(t, listen(t, next.ServeHTTP)).Delete(ctx, "a/gone", "b/other"))
	found, err := s.Purge(ctx, "a/")
	must(t, err)
	left := []int{versions("a/gone"), versions("a/kept"), versions("b/other")}
	kept, err := store.Read(ctx, s, "a/kept", 0, -1)
	if !found || !slices.Equal(left, []int{0, 1, 3}) || string(kept) != "new" {
		t.Errorf("found: %t; versions left: %d; the current object: %q, %v", found, left, kept, err)
	}
}

func TestADeleteLeavesNoVersionOfItsKeysAndEveryVersionOfOthers(t *testing.T) {
	next, versions := storetest.VersionedS3Handler(t)
	url := listen(t, next.ServeHTTP)
	s, ctx := storetest.Open(t, url), t.Context()
	must(t, store.Check(ctx, s))
	for _, key := range []string{"a/gone", "a/replaced", "a/replaced", "a/kept", "a/kept", "a/mistake", "b/other"} {
		must(t, s.Put(ctx, key, []byte("text")))
	}
	must(t, storetest.Open(t, url).Delete(ctx, "a/mistake"))
	must(t, s.Delete(ctx, "a/gone", "a/replaced", "a/never", "b/other"))
	left := []int{versions("a/gone"), versions("a/replaced"), versions("b/other"), versions("a/kept"), versions("a/mistake")}
	if !slices.Equal(left, []int{0, 0, 0, 2, 2}) {
		t.Errorf("versions left: %d", left)
	}
}

func TestADeleteThatMayNotRemoveVersionsStillRemovesTheObject(t *testing.T) {
	for refused, status := range map[string]int{"versions": http.StatusMethodNotAllowed, "versions=": http.StatusNotImplemented, "<VersionId>": http.StatusBadRequest} {
		next, _ := storetest.VersionedS3Handler(t)
		s := storetest.Open(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if strings.Contains(r.URL.RawQuery+string(body), refused) {
				http.Error(w, refusal("InvalidRequest"), status)
				return
			}
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			next.ServeHTTP(w, r)
		}))
		must(t, store.Check(t.Context(), s))
	}
}

func TestAPurgeThatMayNotListVersionsFailsOnlyIfThereAreAny(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotImplemented} {
		for _, versioned := range []bool{false, true} {
			s := storetest.Open(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("versions") {
					w.WriteHeader(status)
					return
				}
				w.Header().Set("X-Amz-Delete-Marker", fmt.Sprint(versioned))
				w.WriteHeader(http.StatusNoContent)
			}))
			_, err := s.Purge(t.Context(), "a/")
			if (err != nil) != versioned || errors.Is(err, store.ErrVersionsKept) != versioned {
				t.Errorf("status %d, versioned %t: %v", status, versioned, err)
			}
		}
	}
}

// serveKeys plays the instance metadata service, a container's agent and STS. Each answer has a new key.
func serveKeys(issued *atomic.Int64, life time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key, expiry := fmt.Sprint("issued-", issued.Add(1)), time.Now().Add(life).UTC().Format(time.RFC3339)
		switch {
		case r.Method == http.MethodPut:
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			_, _ = io.WriteString(w, "token")
		case r.Method == http.MethodPost:
			_, _ = fmt.Fprintf(w, "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId>"+
				"<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration>"+
				"</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>", key, expiry)
		case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
			_, _ = io.WriteString(w, "role")
		default:
			_, _ = fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"s","Token":"t","Expiration":%q}`, key, expiry)
		}
	}
}

func TestTheCredentialChainIsAskedOnlyIfTheURLSaysSo(t *testing.T) {
	for _, c := range []struct {
		source string
		life   time.Duration
		keys   int
	}{{"instance", time.Hour, 1}, {"container", time.Hour, 1}, {"web identity", time.Hour, 1}, {"web identity", time.Minute, 2}} {
		t.Run(c.source, func(t *testing.T) {
			var issued atomic.Int64
			var seen sync.Map
			issuer := httptest.NewServer(serveKeys(&issued, c.life))
			t.Cleanup(issuer.Close)
			next := storetest.S3Handler(t)
			url := listen(t, func(w http.ResponseWriter, r *http.Request) {
				_, key, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=issued-")
				key, _, _ = strings.Cut(key, "/")
				seen.Store(key, true)
				next.ServeHTTP(w, r)
			})
			t.Setenv("AWS_ACCESS_KEY_ID", "")
			t.Setenv("AWS_SECRET_ACCESS_KEY", "")
			t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", issuer.URL)
			t.Setenv("AWS_ENDPOINT_URL_STS", issuer.URL)
			t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false")
			switch c.source {
			case "instance":
				t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
			case "container":
				t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", issuer.URL)
			default:
				token := filepath.Join(t.TempDir(), "token")
				must(t, os.WriteFile(token, []byte("token"), 0o600))
				t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
				t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/torpor")
			}
			_, err := store.Open(t.Context(), url, store.Options{})
			says(t, err, "credentials=chain")
			if issued.Load() != 0 {
				t.Fatal("keys were asked for without credentials=")
			}
			s := storetest.Open(t, url+"&credentials=chain")
			must(t, errors.Join(s.Put(t.Context(), "a", nil), s.Put(t.Context(), "b", nil)))
			var keys []any
			for key := range seen.Range {
				keys = append(keys, key)
			}
			if len(keys) != c.keys || slices.Contains(keys, "") {
				t.Errorf("two writes used the keys %q, want %d issued ones", keys, c.keys)
			}
		})
	}
}

// pagedVersions serves a listing of versions two entries at a time, and deletes by version.
type pagedVersions struct {
	t *testing.T
	// entries are a key and a version id, in the listing's order. The id of a delete marker starts with "m".
	entries [][2]string
}

func (p *pagedVersions) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		var batch struct {
			Object []struct{ Key, VersionId string }
		}
		if err := xml.NewDecoder(r.Body).Decode(&batch); err != nil {
			p.t.Error(err)
		}
		for _, object := range batch.Object {
			i := slices.Index(p.entries, [2]string{object.Key, object.VersionId})
			p.entries = slices.Delete(p.entries, i, i+1)
			if p.latest(i) && p.entries[i][0] == object.Key {
				p.t.Errorf("%s came back", object.Key)
			}
		}
		_, _ = io.WriteString(w, "<DeleteResult/>")
		return
	}
	var page, last string
	var remaining int
	for i, entry := range p.entries {
		if entry[0] <= r.URL.Query().Get("key-marker") {
			continue
		}
		remaining++
		if remaining <= 2 {
			kind := map[bool]string{true: "DeleteMarker", false: "Version"}[strings.HasPrefix(entry[1], "m")]
			page += fmt.Sprintf("<%s><Key>%s</Key><VersionId>%s</VersionId><IsLatest>%t</IsLatest></%[1]s>", kind, entry[0], entry[1], p.latest(i))
			last = entry[0]
		}
	}
	_, _ = fmt.Fprintf(w, "<ListVersionsResult><IsTruncated>%t</IsTruncated><NextKeyMarker>%s</NextKeyMarker>%s</ListVersionsResult>", remaining > 2, last, page)
}

func (p *pagedVersions) latest(i int) bool {
	return i < len(p.entries) && (i == 0 || p.entries[i-1][0] != p.entries[i][0])
}

func TestAPurgeAcrossPagesBringsNothingBack(t *testing.T) {
	const a, b, c, d = "cluster/a", "cluster/b", "cluster/c", "cluster/d"
	server := &pagedVersions{t: t, entries: [][2]string{{a, "1"}, {b, "m4"}, {b, "3"}, {b, "m2"}, {b, "1"}, {c, "2"}, {c, "1"}, {d, "m1"}}}
	_, err := storetest.Open(t, listen(t, server.ServeHTTP)).Purge(t.Context(), "")
	if err != nil || !slices.Equal(server.entries, [][2]string{{a, "1"}, {c, "2"}}) {
		t.Errorf("left %q, %v", server.entries, err)
	}
}
